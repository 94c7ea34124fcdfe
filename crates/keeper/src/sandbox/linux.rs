//! A sandbox as Landlock's rules, together with its filters and its namespaces.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;
use towline_proxy::{Network, Proxy};

use super::namespaces::{self, Entrance, Outside};
use super::terminals::{self, Terminals};
use super::{Additions, NotEntered, Sandbox, filters};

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
/// Users are looked up through this.
const USER_SERVICES: [&str; 1] = ["/run/systemd/userdb"];
/// Host names are looked up through these. A name can carry data, so only a program with an open network gets them.
const NAME_SERVICES: [&str; 2] = ["/run/systemd/resolve", "/run/nscd"];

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

fn landlock_holds_unix_sockets() -> bool {
    strict_ruleset().handle_access(AccessFs::ResolveUnix).is_ok()
}

/// Returns what this kernel leaves open to a program in `sandbox`. The error says why it can't have a sandbox at all.
pub fn sandbox_gaps(sandbox: &Sandbox) -> Result<Vec<&'static str>, String> {
    minimal_ruleset()?;
    let mut gaps = Vec::new();
    if strict_ruleset().scope(Scope::Signal).is_err() {
        gaps.push("signal other processes of its user");
    }
    if filters::limits().is_err() {
        gaps.push("set the limits of other processes of its user");
    }
    if sandbox.network.is_none() && !landlock_holds_unix_sockets() {
        gaps.push("connect to Unix sockets, such as the keepers'");
    }
    Ok(gaps)
}

/// A sandbox that is ready to be enforced.
pub(crate) struct Rules {
    /// Enforcing the ruleset uses it up.
    ruleset: Option<RulesetCreated>,
    filters: Vec<BpfProgram>,
    terminals_filter: terminals::Filter,
    entrance: Entrance,
}

/// What the keeper does for a sandbox while its program runs.
pub(crate) struct Services {
    terminals: Terminals,
    outside: Outside,
    network: Option<Network>,
}

impl Services {
    /// The program must have been started, since the keeper can fork only while it has one thread.
    pub(crate) fn start(self) -> io::Result<Option<Proxy>> {
        self.terminals.serve()?;
        let Some(network) = self.network else { return Ok(None) };
        Proxy::start(network, self.outside.listeners()?).map(Some)
    }

    /// Explains the `error` with which the program has failed to start, if its namespaces were the cause.
    pub(crate) fn explain(self, error: &io::Error) -> Option<NotEntered> {
        self.outside.explain(error)
    }
}

fn create_rules(sandbox: &Sandbox, additions: &Additions) -> Result<RulesetCreated, String> {
    let ruleset = create_ruleset(minimal_ruleset()?).map_err(not_made)?;
    let reading = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
    let handled = AccessFs::from_all(WANTED);
    // A socket that the sandbox has made itself needs no grant. Any other is a way past the proxy.
    let writing = if sandbox.network.is_some() { handled & !AccessFs::ResolveUnix } else { handled };

    let mut builder = RulesetBuilder { ruleset, barred: sandbox.barred(), handled };
    builder.grant_configured(sandbox, &sandbox.read, reading)?;
    builder.grant_existing(&SYSTEM, reading)?;
    builder.grant_existing(&additions.read, reading)?;
    builder.grant_existing(&USER_SERVICES, reading | AccessFs::ResolveUnix)?;
    if sandbox.network.is_none() {
        builder.grant_existing(&NAME_SERVICES, reading | AccessFs::ResolveUnix)?;
    }
    builder.grant_configured(sandbox, &sandbox.write, writing)?;
    builder.grant_existing(&DEVICES, writing)?;
    builder.grant_existing(&additions.write, writing)?;
    builder.grant_own(&sandbox.own_read, reading)?;
    builder.grant_own(&sandbox.own_write, writing)?;
    // Keepers are started from this file, so it is protected; but it may be run.
    if let Ok(binary) = crate::installed_binary().and_then(|path| path.canonicalize()) {
        builder.add_rule(&binary, reading).map_err(not_made)?;
    }
    Ok(builder.ruleset)
}

impl Rules {
    pub(crate) fn new(sandbox: &Sandbox, additions: &Additions) -> Result<(Self, Services), String> {
        let ruleset = create_rules(sandbox, additions)?;
        let (terminals_filter, terminals) = terminals::pair()?;

        // Where there is no filter for limits, `sandbox_gaps` says so.
        let mut filters = Vec::from_iter(filters::limits().ok());
        let mut addresses = Vec::new();
        if let Some(network) = &sandbox.network {
            filters.push(filters::sockets(landlock_holds_unix_sockets()).map_err(not_made)?);
            addresses.extend(network.services().into_iter().map(|(address, _)| address));
        }
        let writable = [&sandbox.write[..], &sandbox.own_write, &additions.write].concat();
        let (entrance, outside) =
            namespaces::pair(addresses, &additions.read_only, &writable, additions.ids).map_err(not_made)?;

        let rules = Self { ruleset: Some(ruleset), filters, terminals_filter, entrance };
        Ok((rules, Services { terminals, outside, network: sandbox.network.clone() }))
    }

    pub(crate) fn before_user_change(&self) -> io::Result<()> {
        self.entrance.before_user_change()
    }

    pub(crate) fn after_user_change(&self) -> io::Result<()> {
        self.entrance.after_user_change()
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
        for filter in &self.filters {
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

fn not_made(error: impl std::fmt::Display) -> String {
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
