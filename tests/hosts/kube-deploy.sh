#!/usr/bin/env bash
# Load the images from the engine at DOCKER_HOST, and deploy the manifests with the tests' overlay.
# Usage: kube-deploy.sh STATE_DIR
set -euo pipefail
state=$(realpath -m "${1:?usage: $0 STATE_DIR}")
. "$state/kube.env"
kubectl() { nsenter --net="$KUBE_NETNS" kubectl "$@"; }

docker save sandward-agent sandward-server local/postgres:15 local/bare:1 | ctr images import - >/dev/null
kubectl apply -k "$(dirname "$0")/../kubernetes/overlay" >/dev/null
password=$(openssl rand -hex 16)
kubectl create secret generic postgres --from-literal="password=$password" >/dev/null
kubectl wait --for=condition=Ready --timeout=120s pod/postgres >/dev/null
kubectl -n sandward create secret generic sandward --from-literal="api-token=$(openssl rand -hex 24)" \
  --from-literal="signing-key=$(openssl rand -hex 32)" \
  --from-literal="database-url=postgresql://sandward:$password@10.96.0.10/sandward" >/dev/null

# The cluster has no provisioner, so each claim binds one of these.
for number in $(seq 400); do
  cat <<YAML
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: v$number}, spec: {capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce], hostPath: {path: $state/kube/volumes/v$number, type: DirectoryOrCreate}}}
YAML
done | kubectl create --validate=false -f - >/dev/null
for name in master gateway; do
  kubectl -n sandward rollout status --timeout=180s "deployment/$name" >/dev/null ||
    { kubectl -n sandward logs "deployment/$name" >&2; exit 1; }
done
