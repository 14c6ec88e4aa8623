#!/bin/bash
# The guest's end of `vm`: runs each line "ID COMMAND" from the host, and answers "ID|LINE"... and then "ID=STATUS".
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive
exec 3<>/dev/virtio-ports/shell
echo boot=0 >&3
while read -r id command <&3; do
  (set -eo pipefail && eval "$command") </dev/null >/run/vm-shell.out 2>&1 3>&-
  status=$?
  mapfile -t lines </run/vm-shell.out
  printf '%s\n' "${lines[@]/#/$id|}" "$id=$status" >&3
done
