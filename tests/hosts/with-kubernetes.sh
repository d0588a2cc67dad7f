#!/usr/bin/env bash
# Run COMMAND beside a private one-node cluster in which deploy/kubernetes is deployed, and then stop it.
# COMMAND runs in the cluster's network namespace. Run this under with-docker.sh, whose images it takes.
# Usage: with-kubernetes.sh COMMAND...
set -euo pipefail
here=$(dirname "$(realpath "$0")")
state=${TEST_HOSTS_STATE:-/var/tmp/sandward-hosts}
export PATH=$PATH:$here/../../.tools/kubernetes/bin

"$here/kube-down.sh" "$state"
trap '"$here/kube-down.sh" "$state"' EXIT
"$here/kube-up.sh" "$state" >/dev/null
"$here/kube-deploy.sh" "$state"
. "$state/kube.env"
nsenter --net="$KUBE_NETNS" "$@"
