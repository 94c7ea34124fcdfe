//! A sandbox as Landlock's rules.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{Sandbox, Terminals, terminals};

/// Before this version of Landlock, any file could be truncated.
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
/// Host names and users are looked up through these.
const SERVICES: [&str; 3] = ["/run/systemd/resolve", "/run/systemd/userdb", "/run/nscd"];

/// A system call has this bit in its number in the x32 ABI.
const X32_CALL: libc::c_long = 0x4000_0000;

/// Starts a ruleset that fails on whatever the kernel lacks.
fn strict_ruleset() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

/// Starts a ruleset with the least that a sandbox needs.
fn minimal_ruleset() -> Result<Ruleset, String> {
    let lacking = "this kernel can't confine files; a sandbox needs Linux 6.2 or later with Landlock enabled";
    strict_ruleset().handle_access(AccessFs::from_all(NEEDED)).map_err(|_| lacking.into())
}

/// Creates a ruleset that also denies whatever else this kernel can deny.
fn create_ruleset(minimal: Ruleset) -> Result<RulesetCreated, RulesetError> {
    minimal
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()
}

/// Landlock lets a process set another's limits, and so kill it. This filter does not; it also ends a 32-bit program.
fn limits_filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let names_a_process = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, 0)?;
    let sets_a_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
    let rule = SeccompRule::new(vec![names_a_process, sets_a_limit])?;
    let calls = [libc::SYS_prlimit64, libc::SYS_prlimit64 | X32_CALL].map(|call| (call as _, vec![rule.clone()]));
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(calls.into(), SeccompAction::Allow, refusal, architecture)?.try_into()
}

/// Returns what this kernel leaves open to a sandboxed program. The error says why it can't have a sandbox at all.
pub fn sandbox_gaps() -> Result<Vec<&'static str>, String> {
    minimal_ruleset()?;
    let mut gaps = Vec::new();
    if strict_ruleset().scope(Scope::Signal).is_err() {
        gaps.push("signal other processes of its user");
    }
    if limits_filter().is_err() {
        gaps.push("set the limits of other processes of its user");
    }
    if strict_ruleset().handle_access(AccessFs::ResolveUnix).is_err() {
        gaps.push("connect to Unix sockets, such as the keepers'");
    }
    Ok(gaps)
}

/// A sandbox that is ready to be enforced.
pub(crate) struct Rules {
    /// Enforcing the ruleset uses it up.
    ruleset: Option<RulesetCreated>,
    /// Where there is no such filter, [`sandbox_gaps`] says so.
    limits_filter: Option<BpfProgram>,
    terminals_filter: terminals::Filter,
}

impl Rules {
    /// `read` and `write` are granted besides the sandbox's own. The keeper must serve the [`Terminals`].
    pub(crate) fn new(sandbox: &Sandbox, read: &[PathBuf], write: &[PathBuf]) -> Result<(Self, Terminals), String> {
        let ruleset = create_ruleset(minimal_ruleset()?).map_err(not_made)?;
        let (terminals_filter, terminals) = terminals::pair()?;
        let reading = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
        let writing = AccessFs::from_all(WANTED);

        let mut builder = RulesetBuilder { ruleset, barred: sandbox.barred(), handled: writing };
        builder.grant_configured(sandbox, &sandbox.read, reading)?;
        builder.grant_existing(&SYSTEM, reading)?;
        builder.grant_existing(read, reading)?;
        builder.grant_existing(&SERVICES, reading | AccessFs::ResolveUnix)?;
        builder.grant_configured(sandbox, &sandbox.write, writing)?;
        builder.grant_existing(&DEVICES, writing)?;
        builder.grant_existing(write, writing)?;
        builder.grant_own(&sandbox.own_read, reading)?;
        builder.grant_own(&sandbox.own_write, writing)?;
        // Keepers are started from this file, so it is protected; but it may be run.
        if let Ok(binary) = crate::installed_binary().and_then(|path| path.canonicalize()) {
            builder.add_rule(&binary, reading).map_err(not_made)?;
        }

        let rules = Self { ruleset: Some(builder.ruleset), limits_filter: limits_filter().ok(), terminals_filter };
        Ok((rules, terminals))
    }

    /// Confines this process, for good. Root also loses its capabilities, with which it could read other processes.
    ///
    /// This runs between fork and exec, so it must not allocate, and each error is a bare error number.
    pub(crate) fn enforce(&mut self) -> io::Result<()> {
        let ruleset = self.ruleset.take().ok_or(Errno::INVAL)?;
        let status = ruleset.restrict_self().map_err(|_| Errno::INVAL)?;
        if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
            return Err(Errno::INVAL.into());
        }
        if let Some(filter) = &self.limits_filter {
            seccompiler::apply_filter(filter).map_err(|_| Errno::INVAL)?;
        }
        self.terminals_filter.install()?;
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        Ok(())
    }
}

impl Sandbox {
    /// Lets the calling thread, and each process that it starts, read only the files that a program in this sandbox can, and
    /// those in `own_folders`. This is for a program of Towline's own, so it can still write as before.
    pub fn confine_reading(&self, own_folders: &[PathBuf]) -> Result<(), String> {
        // Any ruleset denies moving a file to another folder, unless it grants that.
        let access = AccessFs::ReadFile | AccessFs::Refer;
        let ruleset = strict_ruleset().handle_access(access).and_then(Ruleset::create).map_err(not_made)?;
        let mut builder = RulesetBuilder { ruleset, barred: self.barred(), handled: access };
        builder.grant_configured(self, &self.read, access)?;
        builder.grant_configured(self, &self.write, access)?;
        builder.grant_existing(&SYSTEM, access)?;
        builder.grant_existing(&DEVICES, access)?;
        builder.grant_own(own_folders, access)?;
        builder.ruleset.restrict_self().map_err(not_made)?;
        Ok(())
    }
}

fn not_made(error: RulesetError) -> String {
    format!("its sandbox could not be made: {error}")
}

/// Adds paths to a ruleset, and leaves out what is barred.
struct RulesetBuilder {
    ruleset: RulesetCreated,
    barred: Vec<PathBuf>,
    /// The ruleset denies these kinds of access, and so only these can be granted.
    handled: BitFlags<AccessFs>,
}

impl RulesetBuilder {
    /// Grants paths that the config lists. What does not exist can't be granted, and the config's check says so.
    fn grant_configured(
        &mut self,
        sandbox: &Sandbox,
        paths: &[PathBuf],
        access: BitFlags<AccessFs>,
    ) -> Result<(), String> {
        for path in paths {
            if let Some(real) = sandbox.resolve(path)? {
                self.grant(&real, access).map_err(not_made)?;
            }
        }
        Ok(())
    }

    /// Grants each of `paths` that exists, wherever it leads.
    fn grant_existing(&mut self, paths: &[impl AsRef<Path>], access: BitFlags<AccessFs>) -> Result<(), String> {
        for path in paths {
            if let Ok(real) = path.as_ref().canonicalize() {
                self.grant(&real, access).map_err(not_made)?;
            }
        }
        Ok(())
    }

    /// Grants each of these real paths whole, whether or not it is barred.
    fn grant_own(&mut self, paths: &[PathBuf], access: BitFlags<AccessFs>) -> Result<(), String> {
        for path in paths {
            self.add_rule(path, access).map_err(not_made)?;
        }
        Ok(())
    }

    /// Grants `path`, which holds no symlink, apart from what is barred in it.
    fn grant(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        if self.barred.iter().any(|barred| path.starts_with(barred)) {
            return Ok(());
        }
        let barred_inside: Vec<_> = self.barred.iter().filter(|barred| barred.starts_with(path)).collect();
        if barred_inside.is_empty() {
            return self.add_rule(path, access);
        }
        // The right to list holds for all that lies below.
        let holds_barred_folder = barred_inside.iter().any(|barred| barred.is_dir() && !barred.is_symlink());
        if !holds_barred_folder && self.handled.contains(AccessFs::ReadDir) {
            self.add_rule(path, AccessFs::ReadDir.into())?;
        }
        let Ok(entries) = std::fs::read_dir(path) else { return Ok(()) };
        for entry in entries.flatten() {
            self.grant(&entry.path(), access)?;
        }
        Ok(())
    }

    /// Grants `path` and all below it, unless it is gone or leads through a symlink.
    fn add_rule(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) else {
            return Ok(());
        };
        let Ok(status) = rustix::fs::fstat(&file) else { return Ok(()) };
        let access = match FileType::from_raw_mode(status.st_mode) {
            FileType::Directory => access,
            FileType::Symlink => return Ok(()),
            _ => access & AccessFs::from_file(WANTED),
        };
        (&mut self.ruleset).add_rule(PathBeneath::new(file, access))?;
        Ok(())
    }
}
