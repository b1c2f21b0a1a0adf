# Enters the sandbox and then becomes the command. It loads no module, and needs a 64-bit system.
#
# Arguments: NUMBERS NETWORK WORKDIR COUNT WRITABLE... PROGRAM ARGUMENT...
# NETWORK is "host", "join", or the port to listen on in a new network namespace.
#
# Standard error is a socket to the gateway. The gateway sends the seccomp filter, with the Landlock
# ruleset and any namespaces to join. The answer is "ready" or the reason for a failure.
use v5.16;

my %number = split /[,=]/, shift;
my $network = shift;
my $workdir = shift;
my $count = shift;
my @writable = splice @ARGV, 0, $count;

my $GATEWAY = 2;
my $AT_FDCWD = -100;
my $AT_RECURSIVE = 0x8000;
my $CLONE_NEWNS = 0x20000;
my $CLONE_NEWUSER = 0x10000000;
my $CLONE_NEWNET = 0x40000000;
my $MSGHDR = 'x16 P Q P Q x8';
my $CAPABILITY_HEADER = pack 'L l', 0x20080522, 0;

# Makes a system call, or dies. A string is passed as a pointer to a copy.
sub call {
    my ($name, @arguments) = @_;
    my $result = syscall int $number{$name}, @arguments;
    $result >= 0 or die "$name: $!\n";
    return $result;
}

sub write_file {
    my ($path, $text) = @_;
    open my $file, '>', $path or die "$path: $!\n";
    syswrite $file, $text or die "$path: $!\n";
}

# Returns the gateway's message, followed by its descriptors.
sub receive {
    my $MSG_CMSG_CLOEXEC = 0x40000000;
    my $bytes = pack 'x32768';
    my $control = pack 'x32';
    my $vector = pack 'P Q', $bytes, length $bytes;
    my $header = pack $MSGHDR, $vector, 1, $control, length $control;
    my $length = call 'recvmsg', $GATEWAY, $header, $MSG_CMSG_CLOEXEC;
    my $end = unpack 'Q', $control;
    return substr($bytes, 0, $length), unpack 'x16 l*', substr $control, 0, $end;
}

sub send_ready {
    my @descriptors = map { fileno $_ } @_;
    my $SOL_SOCKET = 1;
    my $SCM_RIGHTS = 1;
    my $bytes = 'ready';
    my $control = pack 'Q l l l*', 16 + 4 * @descriptors, $SOL_SOCKET, $SCM_RIGHTS, @descriptors;
    my $vector = pack 'P Q', $bytes, length $bytes;
    call 'sendmsg', $GATEWAY, pack($MSGHDR, $vector, 1, $control, length $control), 0;
}

# Returns the first 32 effective capabilities.
sub capabilities {
    my $sets = pack 'x24';
    call 'capget', $CAPABILITY_HEADER, unpack 'Q', pack 'P', $sets;
    return unpack 'L', $sets;
}

# The user and the group keep their numbers, so that programs see the workspace as their own.
sub create_user_namespace {
    my $user = $>;
    my $group = $) + 0;
    call 'unshare', $CLONE_NEWUSER;
    write_file '/proc/self/setgroups', 'deny';
    write_file '/proc/self/uid_map', "$user $user 1";
    write_file '/proc/self/gid_map', "$group $group 1";
}

# Returns the listening socket, the user namespace and the network namespace.
sub create_network {
    my ($port) = @_;
    my $AF_INET = 2;
    my $SOCK_STREAM = 1;
    my $SIOCSIFFLAGS = 0x8914;
    my $IFF_UP = 1;
    call 'unshare', $CLONE_NEWNET;
    socket my $listener, $AF_INET, $SOCK_STREAM, 0 or die "socket: $!\n";
    my $interface = pack 'a16 s x22', 'lo', $IFF_UP;
    ioctl $listener, $SIOCSIFFLAGS, $interface or die "loopback: $!\n";
    bind $listener, pack 'S n C4 x8', $AF_INET, $port, 127, 0, 0, 1 or die "bind: $!\n";
    listen $listener, 128 or die "listen: $!\n";
    open my $user, '<', '/proc/self/ns/user' or die "user namespace: $!\n";
    open my $net, '<', '/proc/self/ns/net' or die "network namespace: $!\n";
    return $listener, $user, $net;
}

# Landlock does not govern modes, owners, times or extended attributes, but a read-only mount does.
sub protect_mounts {
    my $MS_PRIVATE = 1 << 18;
    my $MOUNT_ATTR_RDONLY = 1;
    my $OPEN_TREE_CLONE = 1;
    my $OPEN_TREE_CLOEXEC = 0x80000;
    my $MOVE_MOUNT_F_EMPTY_PATH = 4;
    call 'unshare', $CLONE_NEWNS;
    # Otherwise the mounts below would appear on the host too.
    call 'mount_setattr', $AT_FDCWD, '/', $AT_RECURSIVE, pack('Q4', 0, 0, $MS_PRIVATE, 0), 32;
    # A mount on top of the root would not be seen, and nothing is left to protect.
    return if grep { $_ eq '/' } @writable;

    my $flags = $OPEN_TREE_CLONE | $OPEN_TREE_CLOEXEC | $AT_RECURSIVE;
    my %copy = map { $_ => call 'open_tree', $AT_FDCWD, $_, $flags } @writable;
    call 'mount_setattr', $AT_FDCWD, '/', $AT_RECURSIVE, pack('Q4', $MOUNT_ATTR_RDONLY), 32;
    call 'move_mount', $copy{$_}, '', $AT_FDCWD, $_, $MOVE_MOUNT_F_EMPTY_PATH for sort keys %copy;
}

sub confine {
    my ($ruleset, $filter) = @_;
    my $PR_SET_NO_NEW_PRIVS = 38;
    my $PR_SET_SECCOMP = 22;
    my $SECCOMP_MODE_FILTER = 2;
    my $CAP_DAC_OVERRIDE = 1 << 1;
    my $CLOSE_RANGE_CLOEXEC = 4;
    # A descriptor that the gateway inherited would lead out of the namespaces.
    call 'close_range', 3, 0xffffffff, $CLOSE_RANGE_CLOEXEC;
    call 'prctl', $PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0;
    call 'landlock_restrict_self', $ruleset, 0;
    # Root keeps only the right to ignore file modes, for a workspace that another user owns.
    my $kept = $> == 0 ? capabilities() & $CAP_DAC_OVERRIDE : 0;
    call 'capset', $CAPABILITY_HEADER, pack 'L2 x16', $kept, $kept;
    my $program = pack 'S x6 P', length($filter) / 8, $filter;
    call 'prctl', $PR_SET_SECCOMP, $SECCOMP_MODE_FILTER, $program, 0, 0;
}

my ($filter, $ruleset, $user_namespace, $network_namespace) = receive;

# With CAP_SYS_ADMIN and CAP_NET_ADMIN, no user namespace is needed to create the other two.
my $ADMIN = 1 << 21 | 1 << 12;
my $is_privileged = (capabilities() & $ADMIN) == $ADMIN;
my @handles;
if ($network eq 'join') {
    call 'setns', $user_namespace, $CLONE_NEWUSER unless $is_privileged;
    call 'setns', $network_namespace, $CLONE_NEWNET;
} else {
    create_user_namespace unless $is_privileged;
    @handles = create_network $network unless $network eq 'host';
}
protect_mounts;
# Both come after the mounts, or they would lead back to the writable originals.
chdir $workdir or die "$workdir: $!\n";
open my $null, '>', '/dev/null' or die "/dev/null: $!\n";
confine $ruleset, $filter;
send_ready @handles;

open STDERR, '>&', $null or exit 126;
%ENV = map { substr($_, 1) => $ENV{$_} } grep { /^_/ } keys %ENV;
exec { $ARGV[0] } @ARGV or exit 126;
