//! The system calls that differ between platforms, and all of the project's `unsafe`.
//!
//! Linux is the tested platform. Elsewhere there is no subreaper and no `/proc`, so a tree is its process group.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::{self, Pid, Signal};

use crate::sandbox::Rules;

/// A path at which this program can be run again.
pub fn own_binary() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // After an upgrade has replaced the file, Linux gives a path that doesn't exist, and the link still works.
    Ok(if cfg!(target_os = "linux") && !path.exists() { "/proc/self/exe".into() } else { path })
}

/// Where this program is installed, which after an upgrade holds the new version.
pub fn installed_binary() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.as_os_str().as_bytes().strip_suffix(b" (deleted)").filter(|_| !path.exists());
    Ok(replaced.map_or_else(|| path.clone(), |path| OsStr::from_bytes(path).into()))
}

/// Leaves the daemon's session, so that its terminal's signals stay there, and adopts orphaned descendants.
pub(crate) fn become_keeper() -> io::Result<()> {
    process::setsid()?;
    #[cfg(target_os = "linux")]
    {
        process::set_child_subreaper(Some(process::getpid()))?;
        // Not "towline", so that `pkill towline` means the daemon.
        rustix::thread::set_name(c"tow-keeper")?;
    }
    Ok(())
}

pub(crate) struct Account {
    name: CString,
    home: CString,
    uid: libc::uid_t,
    gid: libc::gid_t,
}

impl Account {
    /// Looks a user up by name or number. For the keeper's side only, which has one thread.
    pub(crate) fn find(user: &str) -> Result<Self, String> {
        let unknown = || format!("there is no user \"{user}\" on this machine");
        let name = CString::new(user).map_err(|_| unknown())?;
        // SAFETY: both calls return null or a static record with valid strings. No other thread can overwrite it, and
        // it is copied at once.
        let account = unsafe {
            let entry = user.parse().map_or_else(|_| libc::getpwnam(name.as_ptr()), |uid| libc::getpwuid(uid));
            entry.as_ref().map(|entry| Self {
                name: CStr::from_ptr(entry.pw_name).into(),
                home: CStr::from_ptr(entry.pw_dir).into(),
                uid: entry.pw_uid,
                gid: entry.pw_gid,
            })
        };
        let account = account.ok_or_else(unknown)?;
        if ![0, account.uid].contains(&process::geteuid().as_raw()) {
            return Err(format!("running as \"{user}\" needs a daemon that runs as root; remove the user setting"));
        }
        Ok(account)
    }

    pub(crate) fn own(&self, path: &std::path::Path) -> io::Result<()> {
        std::os::unix::fs::chown(path, Some(self.uid), None)
    }
}

/// Makes `command` run as `account` in `cwd` under `rules`, with no signal blocked or ignored, and die with the keeper.
pub(crate) fn prepare(command: &mut Command, account: Option<Account>, cwd: Option<PathBuf>, mut rules: Option<Rules>) {
    let account = account.filter(|account| account.uid != process::geteuid().as_raw());
    if let Some(Account { name, home, .. }) = &account {
        let name = OsStr::from_bytes(name.as_bytes());
        command.env("USER", name).env("LOGNAME", name).env("HOME", OsStr::from_bytes(home.as_bytes()));
    }
    let check = |result: libc::c_int| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // SAFETY: the keeper has one thread, so its forked child may call anything; every pointer is to a live value.
    unsafe {
        command.pre_exec(move || {
            let mut none = std::mem::zeroed();
            check(libc::sigemptyset(&raw mut none))?;
            check(libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut()))?;
            // A shell's `&` and `nohup` have the daemon ignore these.
            for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                libc::signal(signal, libc::SIG_DFL);
            }
            if let Some(account) = &account {
                // Or it could not open `/dev/stderr`.
                (0..3).try_for_each(|pipe| check(libc::fchown(pipe, account.uid, account.gid)))?;
                check(libc::initgroups(account.name.as_ptr(), account.gid as _))?;
                check(libc::setgid(account.gid))?;
                check(libc::setuid(account.uid))?;
            }
            // Both after the change of user: the folder must be one that the user can enter, and the change would clear
            // the signal.
            cwd.iter().try_for_each(std::env::set_current_dir)?;
            rules.take().map_or(Ok(()), Rules::enforce)?;
            #[cfg(target_os = "linux")]
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(())
        });
    }
}

/// Signals a process, or returns false when it is gone or not ours to signal.
pub(crate) fn signal(pid: Pid, signal: Signal) -> bool {
    process::kill_process(pid, signal).is_ok()
}

/// Every process below `root`, parents first.
pub(crate) fn descendants(root: Pid) -> Vec<Pid> {
    // Some kernels are built without the `children` files.
    let listed = std::fs::exists("/proc/thread-self/children").unwrap_or(false);
    let parents: Vec<_> =
        if listed { Vec::new() } else { all().filter_map(|pid| Some((pid, Stat::of(pid)?.parent))).collect() };
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        next += 1;
        found.extend(parents.iter().filter(|(_, parent)| *parent == pid.as_raw_pid()).map(|(child, _)| child));
        // A process that ends during the walk takes its files along, and the keeper adopts its children.
        for thread in std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().filter_map(parse_pid));
        }
    }
    found.split_off(1)
}

pub(crate) fn all() -> impl Iterator<Item = Pid> {
    std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| parse_pid(entry.file_name().to_str()?))
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|pid| *pid > 0)?)
}

/// The fields of `/proc/PID/stat` that matter here.
pub(crate) struct Stat {
    pub(crate) state: u8,
    parent: i32,
    pub(crate) session: i32,
    /// Clock ticks of CPU time: its own, and those of the children that it has reaped.
    ticks: [u64; 2],
    resident_pages: u64,
}

impl Stat {
    pub(crate) fn of(pid: Pid) -> Option<Self> {
        let bytes = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The name before it may hold anything, brackets too.
        let fields: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
        Some(Self {
            state: *fields.first()?.as_bytes().first()?,
            parent: fields.get(1)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            ticks: [fields.get(11..13)?, fields.get(13..15)?]
                .map(|it| it.iter().flat_map(|it| it.parse::<u64>()).sum()),
            resident_pages: fields.get(21)?.parse().ok()?,
        })
    }
}

fn cpu_time(ticks: u64) -> Duration {
    Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// The CPU time and the resident memory of a process, or of the whole `tree` below it. This blocks.
pub fn measure(pid: u32, tree: bool) -> (Duration, u64) {
    let root = Pid::from_raw(pid.cast_signed());
    let stats = root.into_iter().chain(root.filter(|_| tree).into_iter().flat_map(descendants)).filter_map(Stat::of);
    let add =
        |(ticks, pages), it: Stat| (ticks + it.ticks[0] + it.ticks[1] * u64::from(tree), pages + it.resident_pages);
    let (ticks, pages) = stats.fold((0, 0), add);
    (cpu_time(ticks), pages * rustix::param::page_size() as u64)
}

/// The CPU time that this keeper's tree has used so far, the private memory of its live processes together, and the
/// highest peak of one that has ended.
pub(crate) fn usage() -> (Duration, u64, u64) {
    // SAFETY: `rusage` is plain numbers, and the call only writes to it. It fails only for an invalid first argument.
    let ended = unsafe {
        let mut ended: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut ended);
        ended
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let (mut ticks, mut pages) = (0, 0);
    for pid in descendants(process::getpid()) {
        ticks += Stat::of(pid).map_or(0, |stat| stat.ticks.iter().sum());
        let sizes = std::fs::read_to_string(format!("/proc/{pid}/statm")).unwrap_or_default();
        if let [_, resident, shared, ..] =
            sizes.split_whitespace().filter_map(|size| size.parse::<u64>().ok()).collect::<Vec<_>>()[..]
        {
            pages += resident.saturating_sub(shared);
        }
    }
    let largest = ended.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 };
    (time(ended.ru_utime) + time(ended.ru_stime) + cpu_time(ticks), pages * rustix::param::page_size() as u64, largest)
}

/// A seccomp filter's listener, through which one process answers the system calls of others.
#[cfg(target_os = "linux")]
pub(crate) mod seccomp {
    use std::io;
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

    /// A system call that waits for its answer.
    pub(crate) struct Call {
        id: u64,
        pub(crate) thread: u32,
        pub(crate) number: libc::c_long,
        pub(crate) arguments: [u64; 6],
    }

    /// Puts this process under `program`, and returns the listener for the calls that it matches.
    pub(crate) fn listen(program: &[seccompiler::sock_filter]) -> io::Result<OwnedFd> {
        let length = program.len().try_into().map_err(io::Error::other)?;
        let program = libc::sock_fprog { len: length, filter: program.as_ptr().cast_mut().cast() };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: seccompiler's instructions have the kernel's layout, and the kernel only reads them. What the call
        // returns is a new descriptor, which nothing else owns.
        unsafe {
            match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) {
                ..0 => Err(io::Error::last_os_error()),
                listener => Ok(OwnedFd::from_raw_fd(listener as _)),
            }
        }
    }

    /// Takes the next call. `None` if its thread has given up on it.
    pub(crate) fn receive(listener: &OwnedFd) -> io::Result<Option<Call>> {
        // SAFETY: `seccomp_notif` is plain numbers, and it is what this request writes.
        let (received, notice) = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            (request(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice)?, notice)
        };
        let call =
            Call { id: notice.id, thread: notice.pid, number: notice.data.nr.into(), arguments: notice.data.args };
        Ok(received.then_some(call))
    }

    /// Has the kernel carry the call out, with all of its usual checks.
    pub(crate) fn let_continue(listener: &OwnedFd, call: &Call) -> io::Result<()> {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: this request reads a `seccomp_notif_resp`.
        unsafe { request(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) }.map(drop)
    }

    /// Has the call return a new descriptor for `file`.
    pub(crate) fn return_file(listener: &OwnedFd, call: &Call, file: &OwnedFd, close_on_exec: bool) -> io::Result<()> {
        let mut answer = libc::seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        match unsafe { request(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut answer) } {
            Ok(_) => Ok(()),
            // The caller can take no more descriptors, as the kernel will tell it.
            Err(_) => let_continue(listener, call),
        }
    }

    /// False if the call is gone, because its thread was interrupted or killed.
    ///
    /// # Safety
    ///
    /// `T` must be the type that `request` reads or writes.
    unsafe fn request<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<bool> {
        loop {
            // SAFETY: the caller vouches for the type, and the reference keeps the value alive.
            if unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw mut *argument) } >= 0 {
                return Ok(true);
            }
            let error = io::Error::last_os_error();
            match error.raw_os_error() {
                Some(libc::EINTR) => {}
                Some(libc::ENOENT) => return Ok(false),
                _ => return Err(error),
            }
        }
    }
}
