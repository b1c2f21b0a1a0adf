//! Makes a new mount namespace read-only. Landlock does not govern modes, owners, times or extended
//! attributes, but a read-only mount does.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags, open, statx};
use rustix::io::Errno;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount_change, mount_remount,
    move_mount, open_tree,
};

/// Makes every mount read-only, apart from the paths in `writable`.
pub(super) fn protect(writable: &[PathBuf]) -> io::Result<()> {
    // Otherwise the mounts below would appear on the host too.
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // A mount on top of the root would not be seen, and nothing is left to protect.
    if writable.iter().any(|path| path == Path::new("/")) {
        return Ok(());
    }

    // A device or a socket can be written to on a read-only mount.
    let writable = writable.iter().filter(|path| path.is_dir() || path.is_file());
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let copies = writable.map(|path| Ok((path, open_tree(CWD, path, flags)?)));
    let copies = copies.collect::<io::Result<BTreeMap<_, _>>>()?;

    let table = fs::read("/proc/thread-self/mountinfo")?;
    for line in table.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        let mount = Mount::parse(line).ok_or_else(|| io::Error::other("mountinfo is malformed"))?;
        mount
            .make_read_only()
            .map_err(|error| io::Error::other(format!("{}: {error}", mount.path.display())))?;
    }
    for (path, copy) in copies {
        move_mount(copy, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
struct Mount {
    id: u64,
    path: PathBuf,
    /// A remount must repeat these flags. It keeps those about access times by itself.
    flags: MountFlags,
}

impl Mount {
    /// Reads a line of the table that proc_pid_mountinfo(5) describes.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.split(|byte| *byte == b' ');
        let id = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        let path = unescape(fields.nth(3)?)?;
        let flags = fields.next()?.split(|byte| *byte == b',').map(|option| match option {
            b"ro" => MountFlags::RDONLY,
            b"nosuid" => MountFlags::NOSUID,
            b"nodev" => MountFlags::NODEV,
            b"noexec" => MountFlags::NOEXEC,
            b"nosymfollow" => MountFlags::NOSYMFOLLOW,
            _ => MountFlags::empty(),
        });
        Some(Self { id, path, flags: flags.collect() })
    }

    fn make_read_only(&self) -> Result<(), Errno> {
        if self.flags.contains(MountFlags::RDONLY) || !self.is_reachable()? {
            return Ok(());
        }
        mount_remount(&self.path, self.flags | MountFlags::BIND | MountFlags::RDONLY, "")
    }

    /// False for a mount that another one hides, or that lies in a folder that we may not enter.
    /// A command cannot reach such a mount either.
    fn is_reachable(&self) -> Result<bool, Errno> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let found = match open(&self.path, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => return Ok(false),
            found => found?,
        };
        // A network file system is not asked, as its server may be gone.
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let status = statx(found, "", flags, StatxFlags::MNT_ID);
        Ok(status.ok().is_none_or(|status| status.stx_mnt_id == self.id))
    }
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> Option<PathBuf> {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next()?.to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
        bytes.extend(rest);
    }
    Some(OsString::from_vec(bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_unescaped_path_and_the_flags_of_the_mount() {
        let line = br"36 35 98:0 /src /mnt/a\040b\134c rw,nosuid,noatime master:1 - ext3 /dev/a ro";
        let expected = Mount { id: 36, path: r"/mnt/a b\c".into(), flags: MountFlags::NOSUID };
        assert_eq!(Mount::parse(line), Some(expected));
        assert_eq!(Mount::parse(br"36 35 98:0 / /mnt\04 rw"), None);
    }
}
