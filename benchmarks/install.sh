#!/usr/bin/env bash
# Installs the last commit as a wheel, then from a git URL, each in a clean environment outside the checkout,
# and checks that `autodo fit` runs there and writes its report.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

check() {
  "${PYTHON:-python3}" -m venv "$1"
  "$1/bin/pip" install -q "$2"
  "$1/bin/autodo" fit autodo/InvManagement-v1 --time-limit 20 --out "run-$1" | grep Verdict
  grep -q "Use the policy" "run-$1/report.html"
  echo "$1: installed, fitted and wrote the report"
  rm -rf "$1"
}

git clone -q "$repository" source
"${PYTHON:-python3}" -m pip wheel -q --no-deps --wheel-dir dist ./source
rm -rf source
check wheel "$(echo dist/autodo-*.whl)"
check git "git+file://$repository"
