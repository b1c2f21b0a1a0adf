# Cleans up after the process group $1, whose processes carry the variable $2 and own the folder $3.
# It acts when its input ends, which the kernel sees to however the gateway dies.
trap '' HUP INT TERM
read -r _
kill -s KILL -- "-$1"

# `timeout`, `setsid` and daemons leave the group, but keep their environment.
for _ in 1 2 3 4 5 6 7 8; do
    strays=$(grep -lsxzF "$2" /proc/[0-9]*/environ)
    [ -n "$strays" ] || break
    for stray in $strays; do
        stray=${stray#/proc/}
        kill -s KILL "${stray%/environ}"
    done
done

rm -rf "$3" || { chmod -R u+rwx "$3"; rm -rf "$3"; }
