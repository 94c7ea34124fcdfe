//! The table `sandbox` of a server, a runner or an agent.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use towline_keeper::{Program, Sandbox};
use towline_proxy::{HostPattern, MAX_CREDENTIALS, MAX_FORWARDED_PORTS, Network};

use crate::Config;
use crate::programs::{resolve, resolve_all};
#[cfg(test)]
use crate::reference::{OneOf, default_word};
use crate::values::Paths;

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Keys {
    /// More files and folders that the program may read and run. The home folder and `/tmp` are closed unless you list
    /// them.
    read: Paths,
    /// More files and folders that the program may write too. It can always write its `cwd` and a fresh `$TMPDIR`.
    write: Paths,
    /// The hosts that the program may connect to unasked. Each is a name, a pattern such as `"*.crates.io"` or an address,
    /// with an optional port. Any other connection is the action `net:HOST:PORT`, which asks unless a rule decides it.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    hosts: Vec<HostPattern>,
    /// A file with more hosts, one on each line. A change to it applies at once, also to a program that is running.
    #[cfg_attr(test, schemars(title = "path"))]
    hosts_file: Option<PathBuf>,
    /// The names of the `[credentials.NAME]` that the program may use. A known agent also gets one for its own API key,
    /// unless this list is empty.
    credentials: Option<Vec<String>>,
    /// With `"open"`, the program has the machine's own network, and can reach every host unasked.
    #[cfg_attr(test, schemars(with = "OneOf<NetworkMode>", extend("default" = default_word::<NetworkMode>())))]
    network: NetworkMode,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum NetworkMode {
    #[default]
    Private,
    Open,
}

/// The value of `sandbox`, which is `true`, `false` or a table.
#[derive(Default)]
pub(crate) struct Setting(pub(crate) Option<Keys>);

impl Setting {
    pub(crate) fn listed_credentials(&self) -> Option<Vec<String>> {
        self.0.as_ref()?.credentials.clone()
    }
}

impl<'de> Deserialize<'de> for Setting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SettingVisitor)
    }
}

struct SettingVisitor;

impl<'de> Visitor<'de> for SettingVisitor {
    type Value = Setting;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("true, false or a table such as { hosts = [\"example.net\"] }")
    }

    fn visit_bool<E>(self, is_on: bool) -> Result<Setting, E> {
        Ok(Setting(is_on.then(Keys::default)))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Setting, A::Error> {
        let keys = Keys::deserialize(MapAccessDeserializer::new(table))?;
        keys.check().map_err(de::Error::custom)?;
        Ok(Setting(Some(keys)))
    }
}

impl Keys {
    fn check(&self) -> Result<(), String> {
        let credentials = self.credentials.as_ref().map_or(0, Vec::len);
        if self.network == NetworkMode::Open && (!self.hosts.is_empty() || self.hosts_file.is_some() || credentials > 0)
        {
            return Err(
                "an open network has no proxy, and so no hosts, hosts_file or credentials; remove those, or network"
                    .into(),
            );
        }
        if credentials > MAX_CREDENTIALS {
            return Err(format!("a sandbox can have at most {MAX_CREDENTIALS} credentials"));
        }
        if (Network { hosts: self.hosts.clone(), ..Network::default() }).forwarded().count() > MAX_FORWARDED_PORTS {
            return Err(format!(
                "hosts can have at most {MAX_FORWARDED_PORTS} ports on loopback; list \"localhost\" with no port"
            ));
        }
        Ok(())
    }

    /// A run can choose another folder than its runner's `cwd`, and that must grant it nothing. So a configured `cwd`
    /// is listed by its path.
    pub(crate) fn into_sandbox(self, base: &Path, cwd: Option<&Path>) -> Sandbox {
        let read = resolve_all(base, &self.read.0);
        let mut write = resolve_all(base, &self.write.0);
        if let Some(cwd) = cwd {
            write.push(cwd.into());
        }
        let hosts_file = self.hosts_file.map(|path| resolve(base, &path));
        // To propose a new version of the file, the program must see the old one.
        let own_read = Vec::from_iter(hosts_file.clone().map(|path| path.canonicalize().unwrap_or(path)));
        let network = match self.network {
            NetworkMode::Private => Some(Network { hosts: self.hosts, hosts_file, ..Network::default() }),
            NetworkMode::Open => None,
        };
        Sandbox { read, write, own_read, network, opens_cwd: cwd.is_none(), ..Sandbox::default() }
    }
}

impl Config {
    /// Keeps the config, the data folder, Towline's binary, each `hosts_file` and the `private_files` from every sandbox.
    pub(crate) fn protect(&mut self, mut private_files: Vec<PathBuf>) {
        private_files.extend(self.hosts_files().into_values());
        let own_files = [self.path.clone(), self.sources.data_dir.clone(), towline_keeper::installed_binary().ok()];
        let files = own_files.into_iter().flatten().chain(private_files);
        let protected: Vec<_> = files.filter_map(|path| std::path::absolute(path).ok()).collect();

        let sandboxes: Vec<_> = self.programs().into_iter().filter_map(|program| program.sandbox.as_mut()).collect();
        let untrusted: Vec<_> = sandboxes.iter().flat_map(|sandbox| sandbox.write.clone()).collect();
        for sandbox in sandboxes {
            sandbox.protected = protected.clone();
            sandbox.untrusted = untrusted.clone();
        }
    }

    /// Returns each sandbox's `hosts_file`, by the sandbox's owner.
    pub(crate) fn hosts_files(&mut self) -> BTreeMap<String, PathBuf> {
        let programs = self.named_programs().into_iter();
        programs.filter_map(|(owner, program)| Some((owner, program.network()?.hosts_file.clone()?))).collect()
    }
}

/// Says where a program's sandbox differs from what its operator may expect. Each warning follows the program's name.
pub(crate) fn warnings(program: &Program) -> Vec<String> {
    let Some(sandbox) = &program.sandbox else { return Vec::new() };
    let gaps = match towline_keeper::sandbox_gaps(sandbox) {
        Ok(gaps) => gaps,
        Err(cause) => return vec![format!("won't start: {cause}")],
    };
    let listed_paths: Vec<_> = sandbox.read.iter().chain(&sandbox.write).collect();

    let mut warnings = Vec::new();
    for gap in gaps.iter() {
        warnings.push(format!("can still {gap}, which this kernel can't prevent"));
    }
    for &path in &listed_paths {
        // A missing working directory has a warning of its own.
        let is_created = sandbox.create.iter().any(|wanted| wanted.path == *path);
        if !path.exists() && !is_created && Some(path) != program.cwd.as_ref() {
            warnings.push(format!("can't reach {} until that exists when it starts", path.display()));
        }
    }
    for (folder, protected) in sandbox.clashes() {
        warnings.push(format!(
            "can't create files directly in {}, which holds {}; move one of them",
            folder.display(),
            protected.display()
        ));
    }
    for &path in &listed_paths {
        if let Err(cause) = sandbox.resolve(path) {
            warnings.push(format!("won't start: {cause}"));
        }
    }
    if let Some(path) = sandbox.protected.iter().find(|path| path.starts_with("/etc")) {
        warnings.push(format!(
            "loses each file in /etc that is replaced while it runs, such as resolv.conf, because {} is there; move that",
            path.display()
        ));
    }
    if let Some(problem) = program.network().and_then(|network| network.listed().problem) {
        warnings.push(format!("has a fault in its hosts_file: {problem}"));
    }
    if sandbox.opens_cwd {
        warnings.push("can write whichever folder it is started in; give it a cwd".into());
    }
    warnings
}
