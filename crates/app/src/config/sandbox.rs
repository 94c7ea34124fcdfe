//! `sandbox` on a server, a runner or an agent.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_keeper::{Program, Sandbox};

use super::Config;
use super::programs::resolve;
use super::values::Paths;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    read: Paths,
    write: Paths,
}

impl Keys {
    /// A run can choose another folder than its runner's `cwd`, and that must grant it nothing.
    pub(super) fn into_sandbox(self, base: &Path, cwd: Option<&PathBuf>) -> Sandbox {
        let [read, write] = [self.read, self.write].map(|paths| paths.0.into_iter().map(|path| resolve(base, &path)));
        Sandbox {
            read: read.collect(),
            write: write.chain(cwd.cloned()).collect(),
            opens_cwd: cwd.is_none(),
            ..Sandbox::default()
        }
    }
}

impl Config {
    /// Keeps the config's files and the data folder from sandboxes.
    pub(super) fn protect(&mut self, files: Vec<PathBuf>) {
        let own = [self.path.clone(), self.sources.data_dir.clone(), towline_keeper::installed_binary().ok()];
        let protected = Vec::from_iter(own.into_iter().flatten().chain(files).flat_map(std::path::absolute));
        let programs = self.programs();
        let untrusted = Vec::from_iter(programs.iter().flat_map(|it| &it.sandbox).flat_map(|it| it.write.clone()));
        for program in programs {
            if let Some(sandbox) = &mut program.sandbox {
                (sandbox.protected, sandbox.untrusted) = (protected.clone(), untrusted.clone());
            }
        }
    }
}

/// What a program's sandbox does otherwise than its operator may think. Each follows the program's name.
pub(super) fn warnings(program: &Program) -> Vec<String> {
    let Some(sandbox) = &program.sandbox else { return Vec::new() };
    let mut warnings = match towline_keeper::sandbox_gaps() {
        Ok(gaps) => Vec::from_iter(gaps.iter().map(|gap| format!("can still {gap}, which this kernel can't prevent"))),
        Err(cause) => return vec![format!("won't start: {cause}")],
    };
    let missing =
        sandbox.read.iter().chain(&sandbox.write).filter(|path| !path.exists() && Some(*path) != program.cwd.as_ref());
    warnings.extend(missing.map(|path| format!("can't reach {} until that exists when it starts", path.display())));
    warnings.extend(sandbox.clashes().map(|(folder, inside)| {
        format!(
            "can't create files directly in {}, which holds {}; move one of them",
            folder.display(),
            inside.display()
        )
    }));
    let misled = sandbox.read.iter().chain(&sandbox.write).filter_map(|path| sandbox.resolve(path).err());
    warnings.extend(misled.map(|cause| format!("won't start: {cause}")));
    warnings.extend(sandbox.protected.iter().find(|path| path.starts_with("/etc")).map(|path| {
        let path = path.display();
        format!("loses each file in /etc that is replaced while it runs, such as resolv.conf, because {path} is there; move that")
    }));
    warnings.extend(sandbox.opens_cwd.then(|| "can write whichever folder it is started in; give it a cwd".into()));
    warnings
}
