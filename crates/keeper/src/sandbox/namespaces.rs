//! Gives a program a network of its own, and makes some of its files read-only.
//!
//! The network has only loopback. The program's process binds the proxy's sockets there and hands them to the keeper, which
//! stays outside. So nothing but those sockets leads out.
//!
//! Landlock can't close one file in a writable folder, but a read-only mount over it can.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, MoveMountFlags, OpenTreeFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::DumpableBehavior;
use rustix::thread::{CapabilitySet, UnshareFlags};

use super::{NotEntered, follow};
use crate::{descriptors, sys};

const BACKLOG: i32 = 1024;

/// A step that can fail in the program's process, which sends its number to the keeper.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Step {
    Unshare = 1,
    Listen = 2,
    Mount = 3,
}

/// A path that is mounted over itself, so that it can't be renamed, replaced or removed.
struct Mount {
    path: CString,
    is_read_only: bool,
}

/// The half for the program's process. Its methods run between fork and exec, so they must not allocate.
pub(crate) struct Entrance {
    kinds: UnshareFlags,
    /// A process that may make namespaces by itself needs no user namespace, and so keeps seeing all users.
    is_privileged: bool,
    /// These map the program's user and group to themselves.
    uid_map: String,
    gid_map: String,
    addresses: Vec<SocketAddr>,
    mounts: Vec<Mount>,
    socket: UnixStream,
}

/// The keeper's half.
pub(crate) struct Outside {
    socket: UnixStream,
}

/// Makes the two halves. With no `addresses`, the program keeps the machine's network. `ids` are its user and its group.
pub(super) fn pair(
    addresses: Vec<SocketAddr>,
    read_only: &[PathBuf],
    writable: &[PathBuf],
    (uid, gid): (u32, u32),
) -> io::Result<(Entrance, Outside)> {
    let mounts = plan_mounts(read_only, writable)?;
    let mut kinds = UnshareFlags::empty();
    kinds.set(UnshareFlags::NEWNET, !addresses.is_empty());
    kinds.set(UnshareFlags::NEWNS, !mounts.is_empty());
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN;
    let is_privileged = rustix::thread::capabilities(None)?.effective.contains(needed);
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    theirs.set_nonblocking(true)?;
    let uid_map = format!("{uid} {uid} 1");
    let gid_map = format!("{gid} {gid} 1");
    Ok((
        Entrance { kinds, is_privileged, uid_map, gid_map, addresses, mounts, socket: theirs },
        Outside { socket: ours },
    ))
}

/// Lists the mounts that keep each of `read_only` as it is, parents first.
///
/// That also takes each symlink on the way, and each folder above it that could be renamed.
fn plan_mounts(read_only: &[PathBuf], writable: &[PathBuf]) -> io::Result<Vec<Mount>> {
    let writable: Vec<_> = writable.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let can_write = |path: &Path| writable.iter().any(|folder| path.starts_with(folder));
    let mut planned = BTreeMap::new();
    for path in read_only {
        let mut parts = Vec::new();
        let real = follow(path, &mut parts);
        parts.retain(|link| can_write(link));
        // Landlock may deny writing it anyway, but a program that asks beforehand is told so only by a mount.
        parts.extend(real);
        for part in parts {
            for folder in part.ancestors().skip(1).filter(|folder| folder.parent().is_some_and(can_write)) {
                planned.entry(folder.to_owned()).or_insert(false);
            }
            planned.insert(part, true);
        }
    }
    let mut mounts = Vec::new();
    for (path, is_read_only) in planned {
        mounts.push(Mount { path: CString::new(path.as_os_str().as_bytes())?, is_read_only });
    }
    Ok(mounts)
}

impl Entrance {
    /// Root's rights end with the change of user, so they are used before it.
    pub(crate) fn before_user_change(&self) -> io::Result<()> {
        if self.is_privileged { self.enter() } else { Ok(()) }
    }

    /// A user namespace can map only the user that makes it, so it is made after that.
    pub(crate) fn after_user_change(&self) -> io::Result<()> {
        if self.is_privileged { Ok(()) } else { self.enter() }
    }

    fn enter(&self) -> io::Result<()> {
        if self.kinds.is_empty() {
            return Ok(());
        }
        self.take(Step::Unshare, || self.unshare())?;
        for address in &self.addresses {
            self.take(Step::Listen, || self.listen(address))?;
        }
        for mount in &self.mounts {
            self.take(Step::Mount, || mount.apply())?;
        }
        Ok(())
    }

    /// Takes a step, and tells the keeper which one it was if it fails.
    fn take(&self, step: Step, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let outcome = work();
        if outcome.is_err() {
            rustix::io::write(&self.socket, &[step as u8])?;
        }
        outcome
    }

    /// Ubuntu lets anyone make a user namespace, and then denies what one is for. So this also makes first use of each.
    fn unshare(&self) -> io::Result<()> {
        if self.is_privileged {
            sys::namespaces::unshare(self.kinds)?;
        } else {
            sys::namespaces::unshare(self.kinds | UnshareFlags::NEWUSER)?;
            // After a change of user, its files in /proc would still be root's.
            rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
            write_file(c"/proc/self/setgroups", "deny")?;
            write_file(c"/proc/self/uid_map", &self.uid_map)?;
            write_file(c"/proc/self/gid_map", &self.gid_map)?;
        }
        if self.kinds.contains(UnshareFlags::NEWNET) {
            sys::namespaces::bring_up_loopback()?;
        }
        if self.kinds.contains(UnshareFlags::NEWNS) {
            // Otherwise the mounts would show outside too.
            rustix::mount::mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        }
        Ok(())
    }

    fn listen(&self, address: &SocketAddr) -> io::Result<()> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let bound = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)
            .and_then(|listener| rustix::net::bind(&listener, address).map(|()| listener));
        let listener = match bound {
            // On a machine without IPv6, no program would connect there.
            Err(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL) if address.is_ipv6() => return Ok(()),
            bound => bound?,
        };
        rustix::net::listen(&listener, BACKLOG)?;
        descriptors::send(&self.socket, &[listener.as_fd()])
    }
}

fn write_file(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}

impl Mount {
    fn apply(&self) -> io::Result<()> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
        let copy = rustix::mount::open_tree(CWD, self.path.as_c_str(), flags)?;
        if self.is_read_only {
            sys::namespaces::make_read_only(&copy)?;
        }
        rustix::mount::move_mount(&copy, c"", CWD, self.path.as_c_str(), MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok(())
    }
}

impl Outside {
    /// Takes the sockets that a program's process has bound before it started.
    pub(crate) fn listeners(self) -> io::Result<Vec<TcpListener>> {
        let mut listeners = Vec::new();
        loop {
            match descriptors::receive(&self.socket) {
                Ok(files) if files.is_empty() => return Ok(listeners),
                Ok(files) => listeners.extend(files.into_iter().map(TcpListener::from)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(listeners),
                Err(error) => return Err(error),
            }
        }
    }

    /// Explains the `error` with which a program has failed to start, if that came from here.
    pub(crate) fn explain(mut self, error: &io::Error) -> Option<NotEntered> {
        let mut last = None;
        let mut byte = [0];
        while self.socket.read(&mut byte).is_ok_and(|count| count == 1) {
            last = Some(byte[0]);
        }
        match last? {
            step if step == Step::Unshare as u8 => Some(NotEntered::Closed(format!(
                "its sandbox can't have a network of its own, since this system refuses Towline a namespace ({error}). \
                 On Ubuntu, install the AppArmor profile that \"towline check --apparmor\" prints. \
                 Or set sandbox.network = \"open\", with which the program can reach every host"
            ))),
            step if step == Step::Listen as u8 => {
                Some(NotEntered::Failed(format!("its sandbox's proxy could not listen: {error}")))
            }
            step if step == Step::Mount as u8 => {
                Some(NotEntered::Failed(format!("its sandbox could not make its settings read-only: {error}")))
            }
            _ => None,
        }
    }
}
