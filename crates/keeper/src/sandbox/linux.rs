//! A sandbox as Landlock's rules.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::thread::{CapabilitySet, CapabilitySets};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{Sandbox, Terminals, terminals};

/// Before this, any file could be truncated.
const NEEDED: ABI = ABI::V3;
const WANTED: ABI = ABI::V9;

const SYSTEM: [&str; 12] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix/store",
    "/proc",
    "/sys",
    "/etc/resolv.conf",
];
/// `/dev/ptmx` makes a new terminal. `/dev/tty` can only be one of those, since a keeper's session has no terminal.
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/ptmx", "/dev/tty"];
/// Where names and users are looked up.
const SERVICES: [&str; 3] = ["/run/systemd/resolve", "/run/systemd/userdb", "/run/nscd"];

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

fn confining() -> Result<Ruleset, String> {
    let lacking = "this kernel can't confine files; a sandbox needs Linux 6.2 or later with Landlock enabled";
    strict().handle_access(AccessFs::from_all(NEEDED)).map_err(|_| lacking.into())
}

/// Landlock lets a process set another's limits, and so kill it. This filter does not; it also ends a 32-bit program.
fn limits_filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let is_set = |argument, size| SeccompCondition::new(argument, size, SeccompCmpOp::Ne, 0);
    let rule = SeccompRule::new(vec![is_set(0, SeccompCmpArgLen::Dword)?, is_set(2, SeccompCmpArgLen::Qword)?])?;
    // The second is its number in the x32 ABI.
    let calls = [libc::SYS_prlimit64, libc::SYS_prlimit64 | 0x4000_0000].map(|call| (call as _, vec![rule.clone()]));
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    SeccompFilter::new(calls.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// What this kernel leaves open to a sandboxed program. The error says why it can't have one at all.
pub fn sandbox_gaps() -> Result<Vec<&'static str>, String> {
    confining()?;
    let gaps = [
        (strict().scope(Scope::Signal).is_err(), "signal other processes of its user"),
        (limits_filter().is_err(), "set the limits of other processes of its user"),
        (strict().handle_access(AccessFs::ResolveUnix).is_err(), "connect to Unix sockets, such as the keepers'"),
    ];
    Ok(gaps.into_iter().filter_map(|(is_open, gap)| is_open.then_some(gap)).collect())
}

pub(crate) struct Rules {
    rules: RulesetCreated,
    barred: Vec<PathBuf>,
    /// `None` is among the gaps.
    filter: Option<BpfProgram>,
    terminals: terminals::Filter,
}

impl Rules {
    /// `read` and `write` are granted besides the sandbox's own. The keeper must serve the [`Terminals`].
    pub(crate) fn new(sandbox: &Sandbox, read: &[PathBuf], write: &[PathBuf]) -> Result<(Self, Terminals), String> {
        let failed = |error: RulesetError| format!("its sandbox could not be made: {error}");
        let handled = confining()?.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(WANTED));
        let rules = handled.and_then(|rules| rules.scope(Scope::from_all(WANTED))?.create()).map_err(failed)?;
        let (terminals, served) = terminals::pair()?;
        let mut this = Self { rules, barred: sandbox.barred(), filter: limits_filter().ok(), terminals };
        let reading = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
        let own = |paths: &[&str]| Vec::from_iter(paths.iter().map(PathBuf::from));
        for (named, others, access) in [
            (&*sandbox.read, [&own(&SYSTEM), read].concat(), reading),
            (&[], own(&SERVICES), reading | AccessFs::ResolveUnix),
            (&sandbox.write, [&own(&DEVICES), write].concat(), AccessFs::from_all(WANTED)),
        ] {
            let named = named.iter().map(|path| sandbox.resolve(path)).collect::<Result<Vec<_>, _>>()?;
            // What does not exist can't be granted, and the config's check says so.
            let mut paths = named.into_iter().flatten().chain(others.iter().flat_map(|path| path.canonicalize()));
            paths.try_for_each(|path| this.grant(&path, access)).map_err(failed)?;
        }
        // Keepers are started from this file, so it is protected; but it may be run.
        crate::installed_binary()
            .and_then(|path| path.canonicalize())
            .iter()
            .try_for_each(|path| this.add(path, reading))
            .map_err(failed)?;
        Ok((this, served))
    }

    /// `path` holds no link.
    fn grant(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        if self.barred.iter().any(|barred| path.starts_with(barred)) {
            return Ok(());
        }
        let inside = || self.barred.iter().filter(|barred| barred.starts_with(path));
        if inside().next().is_none() {
            return self.add(path, access);
        }
        // The right to list holds for all that lies below.
        if !inside().any(|barred| barred.is_dir() && !barred.is_symlink()) {
            self.add(path, AccessFs::ReadDir.into())?;
        }
        std::fs::read_dir(path).into_iter().flatten().flatten().try_for_each(|entry| self.grant(&entry.path(), access))
    }

    fn add(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) else {
            return Ok(());
        };
        let access = match rustix::fs::fstat(&file).map(|status| FileType::from_raw_mode(status.st_mode)) {
            Ok(FileType::Directory) => access,
            Ok(FileType::Symlink) | Err(_) => return Ok(()),
            Ok(_) => access & AccessFs::from_file(WANTED),
        };
        (&mut self.rules).add_rule(PathBeneath::new(file, access)).map(drop)
    }

    /// Confines this process, for good. Root also loses its capabilities, with which it could read other processes.
    pub(crate) fn enforce(self) -> io::Result<()> {
        let status = self.rules.restrict_self().map_err(io::Error::other)?;
        if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.filter.iter().try_for_each(|filter| seccompiler::apply_filter(filter)).map_err(io::Error::other)?;
        self.terminals.install()?;
        let none = CapabilitySet::empty();
        Ok(rustix::thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?)
    }
}
