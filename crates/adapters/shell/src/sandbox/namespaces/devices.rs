//! Shared memory and terminals that are one command's own.

use std::ffi::CStr;
use std::path::PathBuf;

use rustix::mount::{MountFlags, mount};

use crate::sandbox::Grants;

/// Each file system, its options, and the paths that it makes safe to use, starting with its own.
const MOUNTS: [(&str, &CStr, &[&str]); 2] = [
    ("tmpfs", c"size=1g,mode=1777", &["/dev/shm"]),
    ("devpts", c"newinstance,ptmxmode=0666,max=64", &["/dev/pts", "/dev/ptmx", "/dev/tty"]),
];

/// Mounts and grants each that the machine allows, unless it would hide something that is granted.
pub(super) fn mount_own(grants: &mut Grants) {
    for (kind, options, paths) in MOUNTS {
        let Some(&place) = paths.first() else { continue };
        if !grants.readable.iter().chain(&grants.writable).any(|path| path.starts_with(place))
            && mount(kind, place, kind, MountFlags::NOSUID, options).is_ok()
        {
            grants.writable.extend(paths.iter().map(PathBuf::from));
        }
    }
}
