//! The system calls that differ between platforms, and all of the project's `unsafe`.
//!
//! Linux is the tested platform. Elsewhere there is no subreaper and no `/proc`, so a tree is its process group.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process;

use crate::sandbox::Rules;

/// Returns a path at which this program can be run again.
pub fn own_binary() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // After an upgrade has replaced the file, Linux gives a path that doesn't exist, and the link still works.
    if cfg!(target_os = "linux") && !path.exists() {
        return Ok("/proc/self/exe".into());
    }
    Ok(path)
}

/// Returns where this program is installed. After an upgrade, that file is the new version.
pub fn installed_binary() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    if let Some(replaced) = path.as_os_str().as_bytes().strip_suffix(b" (deleted)")
        && !path.exists()
    {
        return Ok(OsStr::from_bytes(replaced).into());
    }
    Ok(path)
}

/// Leaves the daemon's session, so that its terminal's signals stay there, and adopts orphaned descendants.
pub(crate) fn become_keeper() -> io::Result<()> {
    process::setsid()?;
    #[cfg(target_os = "linux")]
    {
        process::set_child_subreaper(Some(process::getpid()))?;
        // The name differs from "towline", so that `pkill towline` means the daemon.
        rustix::thread::set_name(c"tow-keeper")?;
    }
    Ok(())
}

/// A user of this machine.
pub(crate) struct Account {
    name: CString,
    home: CString,
    uid: libc::uid_t,
    gid: libc::gid_t,
}

impl Account {
    /// Looks a user up by name or number.
    pub(crate) fn find(user: &str) -> Result<Self, String> {
        let Some(account) = Self::look_up(user) else {
            return Err(format!("there is no user \"{user}\" on this machine"));
        };
        if !account.is_current() && !process::geteuid().is_root() {
            return Err(format!("running as \"{user}\" needs a daemon that runs as root; remove the user setting"));
        }
        Ok(account)
    }

    fn look_up(user: &str) -> Option<Self> {
        let name = CString::new(user).ok()?;
        let mut strings = vec![0; 1 << 16];
        // SAFETY: `passwd` is plain numbers and pointers. Each call writes only to the record, to `found` and to as much of
        // `strings` as it is told. If it has found the user, the record points to valid strings in there.
        unsafe {
            let mut record: libc::passwd = std::mem::zeroed();
            let mut found = std::ptr::null_mut();
            match user.parse() {
                Ok(uid) => libc::getpwuid_r(uid, &raw mut record, strings.as_mut_ptr(), strings.len(), &raw mut found),
                Err(_) => libc::getpwnam_r(
                    name.as_ptr(),
                    &raw mut record,
                    strings.as_mut_ptr(),
                    strings.len(),
                    &raw mut found,
                ),
            };
            if found.is_null() {
                return None;
            }
            Some(Self {
                name: CStr::from_ptr(record.pw_name).into(),
                home: CStr::from_ptr(record.pw_dir).into(),
                uid: record.pw_uid,
                gid: record.pw_gid,
            })
        }
    }

    /// Returns the user and the group that a program runs as, with this account or with none.
    pub(crate) fn ids(account: Option<&Self>) -> (u32, u32) {
        match account {
            Some(account) if !account.is_current() => (account.uid, account.gid),
            _ => (process::geteuid().as_raw(), process::getegid().as_raw()),
        }
    }

    fn is_current(&self) -> bool {
        self.uid == process::geteuid().as_raw()
    }

    /// Returns the user's groups, or as many of them as a process can have.
    fn groups(&self) -> io::Result<Vec<libc::gid_t>> {
        // SAFETY: this call only returns a number.
        let limit = unsafe { libc::sysconf(libc::_SC_NGROUPS_MAX) } as libc::c_int;
        check(limit)?;
        let mut groups = vec![self.gid; limit as usize];
        let mut count = limit;
        // SAFETY: the name is a valid string, and the call writes at most `count` groups, for which there is room.
        let result = unsafe {
            libc::getgrouplist(self.name.as_ptr(), self.gid as _, groups.as_mut_ptr().cast(), &raw mut count)
        };
        // The call also fails when it has filled the list, which is no reason to refuse the user.
        if count < limit {
            check(result)?;
        }
        groups.truncate(count as usize);
        Ok(groups)
    }

    /// Makes this user the owner of `path`.
    pub(crate) fn own(&self, path: &Path) -> io::Result<()> {
        std::os::unix::fs::lchown(path, Some(self.uid), None)
    }
}

/// Returns the home folder that a program gets when it runs as `user`, unless that is this process's own user.
pub fn home_of(user: &str) -> Option<PathBuf> {
    let account = Account::look_up(user).filter(|account| !account.is_current())?;
    Some(OsStr::from_bytes(account.home.as_bytes()).into())
}

/// Turns the result of a C call into an error if it is negative.
fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Makes `command` run as `account` in `cwd` under `rules`, with no signal blocked or ignored, and die with the keeper.
pub(crate) fn prepare(
    command: &mut Command,
    account: Option<&Account>,
    cwd: Option<&Path>,
    rules: Option<Rules>,
) -> io::Result<()> {
    let mut setup = ChildSetup { credentials: None, cwd: None, rules };
    if let Some(account) = account
        && !account.is_current()
    {
        let name = OsStr::from_bytes(account.name.as_bytes());
        command.env("USER", name);
        command.env("LOGNAME", name);
        command.env("HOME", OsStr::from_bytes(account.home.as_bytes()));
        setup.credentials = Some(Credentials { uid: account.uid, gid: account.gid, groups: account.groups()? });
    }
    if let Some(cwd) = cwd {
        setup.cwd = Some(CString::new(cwd.as_os_str().as_bytes())?);
    }
    // SAFETY: `apply` makes system calls with values that were prepared here. It takes no lock and does not allocate.
    unsafe { command.pre_exec(move || setup.apply()) };
    Ok(())
}

/// What a child does to itself between fork and exec. All of it is prepared before the fork.
struct ChildSetup {
    credentials: Option<Credentials>,
    cwd: Option<CString>,
    rules: Option<Rules>,
}

struct Credentials {
    uid: libc::uid_t,
    gid: libc::gid_t,
    groups: Vec<libc::gid_t>,
}

impl ChildSetup {
    /// Neither this nor anything that it calls may allocate, not even for an error.
    fn apply(&mut self) -> io::Result<()> {
        reset_signals()?;
        if let Some(rules) = &self.rules {
            rules.before_user_change()?;
        }
        if let Some(credentials) = &self.credentials {
            switch_user(credentials)?;
        }
        if let Some(rules) = &self.rules {
            rules.after_user_change()?;
        }
        // This follows both, since the folder must be one that the user can enter, and may have been mounted over.
        if let Some(cwd) = &self.cwd {
            process::chdir(cwd.as_c_str())?;
        }
        if let Some(rules) = &mut self.rules {
            rules.enforce()?;
        }
        // This follows it too, since a change of user clears the signal.
        #[cfg(target_os = "linux")]
        process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
        Ok(())
    }
}

fn reset_signals() -> io::Result<()> {
    // SAFETY: a signal set is plain numbers, and every pointer is null or to a live value.
    unsafe {
        let mut none = std::mem::zeroed();
        check(libc::sigemptyset(&raw mut none))?;
        check(libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut()))?;
        // A shell's `&` and `nohup` have the daemon ignore these.
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    Ok(())
}

fn switch_user(Credentials { uid, gid, groups }: &Credentials) -> io::Result<()> {
    // SAFETY: the only pointer is to `groups`, which is live and has the length that is given.
    unsafe {
        // The user must own the pipes, or the program could not open `/dev/stderr`.
        for pipe in [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            check(libc::fchown(pipe, *uid, *gid))?;
        }
        check(libc::setgroups(groups.len() as _, groups.as_ptr()))?;
        check(libc::setgid(*gid))?;
        check(libc::setuid(*uid))
    }
}

/// What the children that this process has reaped have used.
pub(crate) struct ReapedUsage {
    pub(crate) cpu: Duration,
    /// This is the highest peak of any one of them, in bytes.
    pub(crate) peak_memory: u64,
}

pub(crate) fn reaped_usage() -> ReapedUsage {
    // SAFETY: `rusage` is plain numbers, and the call only writes to it. It fails only for an invalid first argument.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    let bytes_per_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    ReapedUsage {
        cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
        peak_memory: usage.ru_maxrss as u64 * bytes_per_unit,
    }
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}

/// What it takes to set up a sandbox's namespaces. Nothing here allocates.
#[cfg(target_os = "linux")]
pub(crate) mod namespaces {
    use std::io;
    use std::os::fd::{AsRawFd, OwnedFd};

    use rustix::net::{AddressFamily, SocketFlags, SocketType};
    use rustix::thread::UnshareFlags;

    pub(crate) fn unshare(kinds: UnshareFlags) -> io::Result<()> {
        // SAFETY: the call is unsafe only where it gives a thread a table of descriptors of its own.
        Ok(unsafe { rustix::thread::unshare_unsafe(kinds - UnshareFlags::FILES) }?)
    }

    pub(crate) fn bring_up_loopback() -> io::Result<()> {
        let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        // SAFETY: `ifreq` is plain numbers, and it is what this request reads.
        unsafe {
            let mut request: libc::ifreq = std::mem::zeroed();
            request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            super::check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request))
        }
    }

    /// Makes a detached mount read-only, with all mounts beneath it.
    pub(crate) fn make_read_only(mount: &OwnedFd) -> io::Result<()> {
        // SAFETY: `mount_attr` is plain numbers. The call reads it, at the size that is given, and a valid string.
        let result = unsafe {
            let mut change: libc::mount_attr = std::mem::zeroed();
            change.attr_set = libc::MOUNT_ATTR_RDONLY;
            let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
            let size = size_of::<libc::mount_attr>();
            libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), flags, &raw const change, size)
        };
        super::check(result as libc::c_int)
    }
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

    /// Puts this process under `program`, and returns the listener for the calls that it matches. This does not allocate.
    pub(crate) fn listen(program: &[seccompiler::sock_filter]) -> io::Result<OwnedFd> {
        let length = program.len().try_into().map_err(|_| rustix::io::Errno::INVAL)?;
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

    /// Takes the next call. Returns `None` if its thread has given up on it.
    pub(crate) fn receive(listener: &OwnedFd) -> io::Result<Option<Call>> {
        // SAFETY: `seccomp_notif` is plain numbers.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes a `seccomp_notif`.
        let received = unsafe { request(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) }?;
        if !received {
            return Ok(None);
        }
        Ok(Some(Call { id: notice.id, thread: notice.pid, number: notice.data.nr.into(), arguments: notice.data.args }))
    }

    /// Has the kernel carry the call out, with all of its usual checks.
    pub(crate) fn let_continue(listener: &OwnedFd, call: &Call) -> io::Result<()> {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: this request reads a `seccomp_notif_resp`.
        unsafe { request(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) }?;
        Ok(())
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

    /// Makes a request of the listener. Returns false if the call is gone, because its thread was interrupted or
    /// killed.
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
