//! Lets a sandboxed tree use the terminals that it has made itself, and no others.
//!
//! A program makes a terminal by opening `/dev/ptmx`, which gives it the master side, and then opens the slave side,
//! `/dev/pts/N`. Landlock can't grant a file that does not exist yet, and granting the folder would open all of the
//! user's terminals. A private `/dev/pts` would need a user namespace, which many systems refuse.
//!
//! So a seccomp filter shows the keeper each call that may open a slave. If the tree holds that terminal's master, the
//! keeper opens the slave and hands it over. Every other call goes on to Landlock. The keeper never lets a call of the
//! program's own past Landlock, so a program gains nothing by changing its arguments after the keeper has read them.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags};
use rustix::process::getpid;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::sys::seccomp::{self, Call};
use crate::{descriptors, processes};

/// A system call that opens a file by its path.
struct OpenCall {
    number: libc::c_long,
    path_argument: u8,
    flags_argument: u8,
}

const OPEN_CALLS: &[OpenCall] = &[
    OpenCall { number: libc::SYS_openat, path_argument: 1, flags_argument: 2 },
    #[cfg(target_arch = "x86_64")]
    OpenCall { number: libc::SYS_open, path_argument: 0, flags_argument: 1 },
];

/// Makes the two halves: one for the program's process, and one for the keeper. The error is a sentence.
pub(super) fn pair() -> Result<(Filter, Terminals), String> {
    let (ours, theirs) = UnixStream::pair().map_err(|error| format!("its sandbox could not be made: {error}"))?;
    // A processor that has no filters is among the sandbox's gaps.
    let program = filter_program().ok();
    Ok((Filter { program, socket: theirs }, Terminals { socket: ours }))
}

/// Matches a master's request for its slave, and each open for writing of a file that may exist already.
fn filter_program() -> Result<BpfProgram, BackendError> {
    let rule = |argument, comparison, value| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?])
    };
    let mut calls = BTreeMap::new();
    calls.insert(libc::SYS_ioctl as _, vec![rule(1, SeccompCmpOp::Eq, libc::TIOCGPTPEER as _)?]);
    let mask = (libc::O_ACCMODE | libc::O_EXCL | libc::O_DIRECTORY | libc::O_PATH) as u64;
    for open in OPEN_CALLS {
        let write_only = rule(open.flags_argument, SeccompCmpOp::MaskedEq(mask), libc::O_WRONLY as u64)?;
        let read_write = rule(open.flags_argument, SeccompCmpOp::MaskedEq(mask), libc::O_RDWR as u64)?;
        calls.insert(open.number as _, vec![write_only, read_write]);
    }
    // seccompiler has no action that notifies a listener, so another one holds its place.
    let placeholder = SeccompAction::Trace(0);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, placeholder.clone(), architecture)?;
    let mut program = BpfProgram::try_from(filter)?;
    for instruction in &mut program {
        let is_return = u32::from(instruction.code) == libc::BPF_RET | libc::BPF_K;
        if is_return && instruction.k == u32::from(placeholder.clone()) {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    Ok(program)
}

/// The program's half.
pub(super) struct Filter {
    program: Option<BpfProgram>,
    socket: UnixStream,
}

impl Filter {
    /// Filters this process and its descendants, and gives the keeper the filter's listener and its own view of
    /// `/dev/ptmx`. This runs between fork and exec, so it must not allocate.
    pub(super) fn install(&self) -> io::Result<()> {
        let Some(program) = &self.program else { return Ok(()) };
        match seccomp::listen(program) {
            Ok(listener) => match rustix::fs::open(c"/dev/ptmx", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
                Ok(ptmx) => descriptors::send(&self.socket, &[listener.as_fd(), ptmx.as_fd()]),
                // This machine has no terminals.
                Err(_) => descriptors::send(&self.socket, &[listener.as_fd()]),
            },
            // A process can have one listener, and whatever runs Towline has taken it. The slaves then stay closed.
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// The keeper's half.
pub(super) struct Terminals {
    socket: UnixStream,
}

impl Terminals {
    /// Answers the tree's calls on a thread of its own, so that none waits while the keeper writes its log.
    pub(super) fn serve(self) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let files = match descriptors::receive(&self.socket) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Vec::new(),
            files => files?,
        };
        let mut files = files.into_iter();
        let Some(listener) = files.next() else { return Ok(()) };
        let mut mount = PtmxMount(None);
        if let Some(ptmx) = files.next() {
            mount.0 = Some(rustix::fs::statx(ptmx, c"", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id);
        }
        // If the thread fails, the listener closes, and the kernel fails the calls that it would have answered.
        std::thread::Builder::new().spawn(move || answer_calls(&listener, mount))?;
        Ok(())
    }
}

/// The id of the mount through which the tree reaches the machine's own terminals. A container or a chroot may have
/// others, with the same numbers.
#[derive(Clone, Copy)]
struct PtmxMount(Option<u64>);

/// Returns when no process of the tree is left.
fn answer_calls(listener: &OwnedFd, mount: PtmxMount) -> io::Result<()> {
    loop {
        let mut waiting = [PollFd::new(listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut waiting, None))?;
        if !waiting[0].revents().contains(PollFlags::IN) {
            return Ok(());
        }
        let Some(call) = seccomp::receive(listener)? else { continue };
        if let Some(request) = slave_request(&call, mount)
            && let Some(slave) = open_own_slave(&request, mount)
        {
            seccomp::return_file(listener, &call, &slave, request.flags.contains(OFlags::CLOEXEC))?;
        } else {
            seccomp::let_continue(listener, &call)?;
        }
    }
}

/// A program's wish to open `/dev/pts/{index}`.
struct SlaveRequest {
    index: u32,
    flags: OFlags,
}

/// Returns the slave that `call` asks for, if it asks for one.
fn slave_request(call: &Call, mount: PtmxMount) -> Option<SlaveRequest> {
    if let Some(open) = OPEN_CALLS.iter().find(|open| open.number == call.number) {
        let path_address = call.arguments[usize::from(open.path_argument)];
        let flags = call.arguments[usize::from(open.flags_argument)];
        let index = named_slave(call.thread, path_address)?;
        return Some(SlaveRequest { index, flags: OFlags::from_bits_retain(flags as u32) });
    }
    // The only other call that the filter matches is `ioctl(master, TIOCGPTPEER, flags)`.
    let [master, _, flags, ..] = call.arguments;
    let fdinfo = format!("/proc/{}/fdinfo/{}", call.thread, master as i32);
    let index = master_index(Path::new(&fdinfo), mount)?;
    Some(SlaveRequest { index, flags: OFlags::from_bits_retain(flags as u32) })
}

/// Opens the slave, if it is one of the tree's own.
fn open_own_slave(&SlaveRequest { index, flags }: &SlaveRequest, mount: PtmxMount) -> Option<OwnedFd> {
    if !tree_holds_master(index, mount) {
        return None;
    }
    let kept_flags = flags & (OFlags::RWMODE | OFlags::NONBLOCK | OFlags::APPEND);
    let path = format!("/dev/pts/{index}");
    let slave = rustix::fs::open(path, kept_flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    // The master may have been closed meanwhile, and its number given to a stranger. While the slave is open, the
    // number can't be given out again, so this second look is final.
    if !tree_holds_master(index, mount) {
        return None;
    }
    Some(slave)
}

/// Returns the number of the terminal that is named by the path at `address` in the memory of `thread`.
fn named_slave(thread: u32, address: u64) -> Option<u32> {
    // No name of a terminal is longer.
    let mut bytes = [0; 64];
    let memory = File::open(format!("/proc/{thread}/mem")).ok()?;
    let length = memory.read_at(&mut bytes, address).ok()?;
    let path = CStr::from_bytes_until_nul(&bytes[..length]).ok()?.to_str().ok()?;
    let descriptor = match path {
        "/dev/stdin" => Some("0"),
        "/dev/stdout" => Some("1"),
        "/dev/stderr" => Some("2"),
        _ => path.strip_prefix("/dev/fd/").or_else(|| path.strip_prefix("/proc/self/fd/")),
    };
    let target = match descriptor {
        Some(number) => {
            let number: u32 = number.parse().ok()?;
            fs::read_link(format!("/proc/{thread}/fd/{number}")).ok()?
        }
        None => path.into(),
    };
    target.to_str()?.strip_prefix("/dev/pts/")?.parse().ok()
}

fn tree_holds_master(index: u32, mount: PtmxMount) -> bool {
    for pid in processes::descendants(getpid()) {
        for file in processes::list(format!("/proc/{pid}/fdinfo")) {
            if master_index(&file.path(), mount) == Some(index) {
                return true;
            }
        }
    }
    false
}

/// Returns the number of the terminal whose master this file of `/proc/PID/fdinfo` describes.
fn master_index(fdinfo: &Path, PtmxMount(own): PtmxMount) -> Option<u32> {
    let text = fs::read_to_string(fdinfo).ok()?;
    let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let index = field("tty-index:")?.parse().ok()?;
    let mount: u64 = field("mnt_id:")?.parse().ok()?;
    (Some(mount) == own).then_some(index)
}
