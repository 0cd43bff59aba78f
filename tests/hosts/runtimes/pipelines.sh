#!/bin/sh
# Pipelines, subshells, traps, jobs and redirections, on the protocol of hazard.h.

one_round() {
    seq 20000 | sort -r | gzip | gzip -d | sha256sum
    yes | head -n 1
    (trap 'echo trapped' USR1; sh -c 'kill -USR1 $PPID'; exit 3)
    echo "subshell $?"
    sleep 0.01 &
    wait $!
    { echo redirected >&3; } 3>&1 4>/dev/null
    env -i /bin/sh -c 'ls /proc/self/fd'
    total=0
    while [ $total -lt 5000 ]; do total=$((total + 1)); done
}

# A trace is of a script's oldest command, and is cut short if that is killed. So dd comes first.
rm -f input ended
exec 5<&0
{ dd bs=1 status=none <&5 >input; : >ended; } &
exec 5<&-
echo ready
until [ -s input ]; do :; done
one_round >first
until [ -e ended ]; do
    one_round >latest
    cmp first latest || exit 1
done
cat first
echo 'done'
