#!/usr/bin/env bash
# Start a single-node Kubernetes cluster in its own network namespace, with no uplink.
# Usage: kube-up.sh STATE_DIR; . STATE_DIR/kube.env     (root; keep STATE_DIR short)
# The API server, pods and services are reachable only through: nsenter --net="$KUBE_NETNS" COMMAND
# Load an image (docker save format) with: ctr images import FILE; use imagePullPolicy: Never.
# Needs on PATH: etcd, kube-{apiserver,controller-manager,scheduler,proxy}, kubelet, kubectl.
# Needs from Debian: containerd, runc, containernetworking-plugins, iptables, busybox-static, openssl.
# For tests only: every component shares one admin certificate. No cluster DNS, no NetworkPolicy.
set -euo pipefail
state=$(realpath -m "${1:?usage: $0 STATE_DIR}")
name=kube-$(printf %s "$state" | sha256sum | cut -c1-8)
k=$state/kube node_ip=10.88.0.1

if [ -z "${KUBE_UP_INSIDE:-}" ]; then
  [ ! -e "/run/netns/$name" ] || { echo "already up; run kube-down.sh first" >&2; exit 1; }
  mkdir -p "$k"
  ip netns add "$name"
  exec nsenter --net="/run/netns/$name" unshare --mount \
    env -i PATH="$PATH" HOME="$k" KUBE_UP_INSIDE=1 "$BASH" "$(realpath "$0")" "$state"
fi

cd "$k"
mkdir -p pki log pid cni host/{lib,log}
printf 'export KUBECONFIG=%q KUBE_NETNS=%q CONTAINERD_ADDRESS=%q CONTAINERD_NAMESPACE=k8s.io\n' \
  "$k/kubeconfig" "/run/netns/$name" "$k/containerd.sock" >"$state/kube.env"
. "$state/kube.env"

# Private mounts: keep hard-coded paths off the machine, and give kubelet stand-ins
# for the machine-wide sysctls that it would otherwise overwrite.
mount -t tmpfs tmpfs /run
mount --bind host/lib /var/lib
mount --bind host/log /var/log
for key in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops} kernel/keys/root_max{keys,bytes}; do
  cat "/proc/sys/$key" >"/run/${key//\//.}"
  mount --bind "/run/${key//\//.}" "/proc/sys/$key"
done
mount --make-rshared /

ip link set lo up
# Else it would take the address of one pod's port after another, and the other pods would lose their way to it.
ip link add cni0 address 02:00:0a:58:00:01 type bridge
ip addr add "$node_ip/16" dev cni0
ip link set cni0 up
ip route add 10.96.0.0/16 dev cni0 # service addresses need a route before kube-proxy can rewrite them

if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
  mkdir -p "/sys/fs/cgroup/$name"
else
  for dir in /sys/fs/cgroup/*/; do mkdir -p "$dir$name"; done
  for f in cpus mems; do cat "/sys/fs/cgroup/cpuset/cpuset.$f" >"/sys/fs/cgroup/cpuset/$name/cpuset.$f"; done
fi

start() { setsid "$@" </dev/null >"log/$1.log" 2>&1 & echo $! >"pid/$1"; }
await() {
  local deadline=$((SECONDS + 90))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "timed out: $*; see $k/log" >&2; exit 1; }
    sleep 0.3
  done
}
cert() { # NAME SUBJECT [OPENSSL_ARGS]
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
    -keyout "pki/$1.key" -out "pki/$1.crt" -subj "${@:2}" 2>>log/openssl.log
}
leaf=(-CA pki/ca.crt -CAkey pki/ca.key -addext basicConstraints=CA:FALSE)
cert ca /CN=test-ca -addext keyUsage=keyCertSign
cert server /CN=server "${leaf[@]}" -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip,IP:10.96.0.1"
cert admin /CN=admin/O=system:masters "${leaf[@]}"
openssl genrsa -out pki/sa.key 2048 2>>log/openssl.log

cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $k/pki/ca.crt}}]
users: [{name: admin, user: {client-certificate: $k/pki/admin.crt, client-key: $k/pki/admin.key}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
YAML
cat >cni/10-bridge.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.88.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
cat >containerd.toml <<TOML
version = 2
root = "$k/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "$CONTAINERD_ADDRESS"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true # lowering it needs CAP_SYS_RESOURCE
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "${CNI_BIN_DIR:-/usr/lib/cni}"
conf_dir = "$k/cni"
TOML
cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
cgroupDriver: cgroupfs
cgroupRoot: /$name
failCgroupV1: false
failSwapOn: false
resolvConf: ""
imageGCHighThresholdPercent: 100 # imported images cannot be pulled again
evictionHard: {memory.available: 100Mi}
authentication: {x509: {clientCAFile: $k/pki/ca.crt}}
YAML

start containerd --config "$k/containerd.toml"
start etcd --data-dir "$k/etcd" --unsafe-no-fsync \
  --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node_ip" \
  --service-cluster-ip-range 10.96.0.0/16 --authorization-mode RBAC --client-ca-file pki/ca.crt \
  --tls-cert-file pki/server.crt --tls-private-key-file pki/server.key \
  --kubelet-client-certificate pki/admin.crt --kubelet-client-key pki/admin.key \
  --kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc \
  --service-account-key-file pki/sa.key --service-account-signing-key-file pki/sa.key

# The pause image is the bare base image, wrapped as an archive that ctr can import.
mkdir -p pause && cp "$state/images/bare.tar" pause/layer.tar
cat >pause/config.json <<JSON
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/bin"], "Entrypoint": ["/bin/sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <pause/layer.tar | cut -d' ' -f1)"]}}
JSON
echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >pause/manifest.json
await ctr version
tar -C pause -c manifest.json config.json layer.tar | ctr images import - >/dev/null

await kubectl get --raw /readyz
start kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
  --service-account-private-key-file pki/sa.key --root-ca-file pki/ca.crt --flex-volume-plugin-dir "$k/flex"
start kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
start kubelet --kubeconfig "$KUBECONFIG" --config "$k/kubelet.yaml" --volume-plugin-dir "$k/flex" \
  --hostname-override node --node-ip "$node_ip"
await kubectl wait --for=condition=Ready node/node --timeout=5s
start kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override node --cluster-cidr 10.88.0.0/16 \
  --conntrack-max-per-core 0 --oom-score-adj 0
untainted() { [ -z "$(kubectl get node node -o 'jsonpath={.spec.taints}')" ]; }
await untainted
await kubectl get serviceaccount/default configmap/kube-root-ca.crt
