#!/usr/bin/env bash
# Makes the files that base/kustomization.yaml turns into Secrets. It keeps those that exist.
# Usage: k8s/make-secrets.sh [NAMESPACE]
set -euo pipefail
namespace=${1:-memshard}
umask 077
mkdir -p "$(dirname "$0")/base/secrets"
cd "$(dirname "$0")/base/secrets"

keep_or_write() {
  [[ -f $1 ]] || printf '%s\n' "${@:2}" >"$1"
}

certificate() {
  [[ -f $1.crt ]] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -batch \
    -keyout "$1.key" -out "$1.crt" -subj "/CN=memshard $1" "${@:2}"
}

keep_or_write master.env "MEMSHARD_MASTER_KEY=$(openssl rand -base64 32)"
keep_or_write admin.env "MEMSHARD_ADMIN_KEY=$(openssl rand -hex 32)"
keep_or_write cluster.env "MEMSHARD_CLUSTER_SECRET=$(openssl rand -hex 32)"
keep_or_write bucket.env "MEMSHARD_BUCKET_ACCESS_KEY=" "MEMSHARD_BUCKET_SECRET_KEY="

certificate ca -days 3650 -addext keyUsage=critical,keyCertSign
signed=(-days 825 -CA ca.crt -CAkey ca.key -addext basicConstraints=critical,CA:FALSE)
certificate shard "${signed[@]}" -addext "subjectAltName=DNS:*.shards.$namespace.svc"
# localhost is for `kubectl port-forward`.
certificate router "${signed[@]}" \
  -addext "subjectAltName=DNS:router.$namespace.svc,DNS:localhost,IP:127.0.0.1"

echo "Put the bucket's keys in $PWD/bucket.env."
echo "Keep a copy of master.env elsewhere: without it no memory can be read."
