#!/bin/sh
# Hands its name, arguments and input to the gateway, and prints the answer.
PATH=/usr/bin:/bin
calls=${0%/*}/../calls
call=$calls/$$

{
    printf '%s\0' "${0##*/}" "$@"
    # These take no input, and a background command's would never end.
    case "$#:$1:$2" in
        0:* | 1:-* | 2:auth:* | 2:*:--*) ;;
        *) head -c 1048577 ;;
    esac
} >"$call.request" || exit

# Descriptor 3 keeps the pipe from ending before the gateway has opened it.
rm -f "$call.reply"
mkfifo "$call.reply" || exit
exec 3<>"$call.reply" 4<"$call.reply"
printf '%010d' $$ >"$calls/bell" || exit
read -r status <&4
exec 3>&-
rm -f "$call.request" "$call.reply"

[ "$status" = ok ] && exec cat <&4
cat <&4 >&2
exit 1
