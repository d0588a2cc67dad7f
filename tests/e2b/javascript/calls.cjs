const assert = require('node:assert/strict')
const { test } = require('node:test')
const { setTimeout: pause } = require('node:timers/promises')
const { Template } = require('e2b')
const { Sandbox } = require('@e2b/code-interpreter')

function inSandbox(name, body, options = {}) {
  test(name, async () => {
    const box = await Sandbox.create(options)
    try {
      await body(box)
    } finally {
      await box.kill()
    }
  })
}

async function eventually(condition) {
  while (!(await condition())) await pause(20)
}

const metadata = { 'a b': 'c&d' }

inSandbox('a sandbox is listed, timed, paused, measured and killed', async (box) => {
  const found = await Sandbox.list({ query: { metadata } }).nextItems()
  assert.deepEqual(found.map((each) => each.sandboxId), [box.sandboxId])
  await box.setTimeout(1_000_000)
  assert.ok((await box.getInfo()).endAt - Date.now() > 900_000)
  assert.ok(await box.pause())
  assert.equal(await box.isRunning(), false)
  const again = await Sandbox.connect(box.sandboxId)
  assert.equal((await again.commands.run('echo $A')).stdout, 'b\n')
  assert.ok((await box.getMetrics())[0].memUsed > 0)
  await box.kill()
  assert.equal(await box.isRunning(), false)
}, { metadata, envs: { A: 'b' } })

inSandbox('a snapshot is a template', async (box) => {
  await box.files.write('file', 'kept')
  const { snapshotId } = await box.createSnapshot()
  const copy = await Sandbox.create(snapshotId)
  assert.equal(await copy.files.read('file'), 'kept')
  await copy.kill()
  assert.ok(await Sandbox.deleteSnapshot(snapshotId))
})

inSandbox('commands run, fail, time out, take input and are killed', async (box) => {
  assert.equal((await box.commands.run('whoami; pwd')).stdout, 'user\n/home/user\n')
  await assert.rejects(box.commands.run('echo why >&2; exit 3'), { exitCode: 3, stderr: 'why\n' })
  await assert.rejects(box.commands.run('sleep 100', { timeoutMs: 300 }), { name: 'TimeoutError' })
  const reading = await box.commands.run('cat', { background: true, stdin: true })
  await box.commands.sendStdin(reading.pid, 'fed')
  await box.commands.closeStdin(reading.pid)
  assert.equal((await reading.wait()).stdout, 'fed')
  const { pid } = await box.commands.run('sleep 100', { background: true })
  assert.ok((await box.commands.list()).some((each) => each.pid === pid))
  const followed = await box.commands.connect(pid)
  assert.ok(await box.commands.kill(pid))
  await assert.rejects(followed.wait(), { exitCode: -1 })
})

inSandbox('a terminal takes keys and a new size', async (box) => {
  let screen = ''
  const terminal = await box.pty.create({ cols: 80, rows: 24, onData: (data) => (screen += Buffer.from(data)) })
  await box.pty.resize(terminal.pid, { cols: 100, rows: 30 })
  await box.pty.sendInput(terminal.pid, Buffer.from('stty size\nexit\n'))
  await terminal.wait()
  assert.match(screen, /30 100/)
})

inSandbox('files are written, read, listed, moved, watched and removed', async (box) => {
  const events = []
  assert.ok(await box.files.makeDir('a'))
  const watch = await box.files.watchDir('a', (event) => events.push(`${event.type} ${event.name}`))
  await box.files.write([{ path: 'a/é.txt', data: 'héllo' }, { path: 'a/empty', data: '' }])
  await eventually(() => events.includes('write é.txt'))
  await watch.stop()
  assert.deepEqual([await box.files.read('a/é.txt'), await box.files.read('a/empty')], ['héllo', ''])
  await box.files.write('bytes', new Blob([new Uint8Array([0, 255])]), { gzip: true })
  assert.deepEqual([...(await box.files.read('bytes', { format: 'bytes' }))], [0, 255])
  assert.equal((await box.files.rename('a/é.txt', 'a/b')).path, '/home/user/a/b')
  assert.deepEqual((await box.files.list('a')).map((each) => [each.name, each.size]), [['b', 6], ['empty', 0]])
  await box.files.remove('a')
  assert.equal(await box.files.exists('a'), false)
  await assert.rejects(box.files.read('a/b'), { name: 'FileNotFoundError' })
})

inSandbox('signed URLs and ports', async (box) => {
  const form = new FormData()
  form.append('file', new Blob(['sent']), 'ignored')
  assert.equal((await fetch(await box.uploadUrl('page'), { method: 'POST', body: form })).status, 200)
  assert.equal(await (await fetch(await box.downloadUrl('page'))).text(), 'sent')
  assert.equal((await fetch(await box.downloadUrl('page', { useSignatureExpiration: -5 }))).status, 401)

  await box.commands.run('python -m http.server 8000', { background: true })
  const headers = { 'E2b-Sandbox-Id': box.sandboxId, 'E2b-Sandbox-Port': '8000' }
  const page = `${process.env.E2B_SANDBOX_URL}/page`
  assert.equal((await fetch(page, { headers })).status, 403)
  headers['E2B-Traffic-Access-Token'] = box.trafficAccessToken
  await eventually(async () => (await (await fetch(page, { headers })).text()) === 'sent')
})

inSandbox('code keeps its state in contexts', async (box) => {
  await box.runCode('total = 41')
  const done = await box.runCode("print('out'); total + 1")
  assert.deepEqual([done.text, done.logs.stdout], ['42', ['out\n']])
  const context = await box.createCodeContext()
  assert.equal((await box.runCode('total', { context })).error.name, 'NameError')
  assert.equal((await box.listCodeContexts()).length, 2)
  await box.restartCodeContext(context)
  await box.removeCodeContext(context)
})

test('a template is built', async () => {
  const steps = Template({ fileContextPath: process.cwd() }).fromImage('small').copy('note.txt', '/srv/')
  await Template.build(steps.runCmd('id -u > /srv/by', { user: 'root' }), 'team/node')
  const box = await Sandbox.create('team/node')
  assert.equal((await box.commands.run('cat /srv/by /srv/note.txt')).stdout, '0\ncopied')
  await box.kill()
})
