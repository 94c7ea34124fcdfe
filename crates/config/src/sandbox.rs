//! The table `sandbox` of a server, a runner or an agent.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_keeper::{Program, Sandbox};

use crate::Config;
use crate::programs::resolve_all;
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
}

impl Keys {
    /// A run can choose another folder than its runner's `cwd`, and that must grant it nothing. So a configured `cwd`
    /// is listed by its path.
    pub(crate) fn into_sandbox(self, base: &Path, cwd: Option<&Path>) -> Sandbox {
        let read = resolve_all(base, &self.read.0);
        let mut write = resolve_all(base, &self.write.0);
        if let Some(cwd) = cwd {
            write.push(cwd.into());
        }
        Sandbox { read, write, opens_cwd: cwd.is_none(), ..Sandbox::default() }
    }
}

impl Config {
    /// Keeps the config, the data folder, Towline's binary and the `private_files` from every sandbox.
    pub(crate) fn protect(&mut self, private_files: Vec<PathBuf>) {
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
}

/// Says where a program's sandbox differs from what its operator may expect. Each warning follows the program's name.
pub(crate) fn warnings(program: &Program) -> Vec<String> {
    let Some(sandbox) = &program.sandbox else { return Vec::new() };
    let gaps = match towline_keeper::sandbox_gaps() {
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
        if !path.exists() && Some(path) != program.cwd.as_ref() {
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
    if sandbox.opens_cwd {
        warnings.push("can write whichever folder it is started in; give it a cwd".into());
    }
    warnings
}
