#!/usr/bin/env bash
# The script that a file server has before it has a daemon. Files all of ./uploads, then ends.
set -euo pipefail
qsv=$1
mkdir inbound accepted quarantine
left=$(find uploads -type f | wc -l)

exec 3< <(exec inotifywait --monitor --event moved_to --format %f inbound 2>&1)
trap 'kill $!' EXIT
while read -r -u 3 line && [ "$line" != "Watches established." ]; do :; done
mv uploads/* inbound

while ((left-- > 0)) && read -r -u 3 name; do
  if "$qsv" validate --quiet --delimiter ';' "inbound/$name" schema.json >/dev/null 2>&1; then to=accepted; else to=quarantine; fi
  sha256sum "inbound/$name" >"$to/$name.sha256"
  mv "inbound/$name" "$to"
done
