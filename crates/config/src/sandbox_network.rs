//! Completes each sandbox once the whole file is read: its owner, its credentials, its proxy's variables, and what a known
//! agent needs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;

use towline_agents::{KnownAgent, ModelApi, ModelKey, Needs};
use towline_gateway::Transport;
use towline_keeper::{Inherit, Program};
use towline_proxy::{DaemonSite, Destination, HostPattern, Network, OuterProxy};
use towline_runs::RunnerKind;

use crate::Config;
use crate::credentials::Credential;
use crate::expand::Lookup;

/// A program that won't start without a key gets this in its place.
pub(crate) const STAND_IN: &str = "held-by-towline";

/// The file's credentials, and which of them each sandbox lists.
pub(crate) struct Credentials {
    pub(crate) tables: BTreeMap<String, Credential>,
    /// This goes by the sandbox's owner, such as `agent:dev`. One that has no `credentials` is not in it.
    pub(crate) listed: BTreeMap<String, Vec<String>>,
}

impl Config {
    /// The config has `named` these variables. The error is about the file as a whole.
    pub(crate) fn complete_sandboxes(
        &mut self,
        credentials: &Credentials,
        variable: Lookup,
        named: &BTreeSet<String>,
    ) -> Result<(), String> {
        let mut known = BTreeMap::new();
        for (name, agent) in &self.agents {
            known.extend(agent.known().map(|known| (format!("agent:{name}"), known)));
        }
        for (owner, program) in self.named_programs() {
            if program.sandbox.is_some() {
                let sandboxed = Sandboxed { owner: &owner, program, variable, named };
                sandboxed.complete(known.get(&owner).copied(), credentials).map_err(|problem| {
                    format!("the sandbox of the {} {problem}", owner.replacen(':', " \"", 1) + "\"")
                })?;
            }
        }
        if let Some(address) = self.sources.listen {
            self.listen_on(address);
        }
        Ok(())
    }

    /// Returns the private network of a sandbox's owner, such as `agent:dev`, if it has one.
    pub fn network_of(&self, owner: &str) -> Option<&Network> {
        match owner.split_once(':')? {
            ("agent", name) => self.agents.get(name)?.program.network(),
            ("runner", name) => match &self.runs.runners.get(name)?.kind {
                RunnerKind::Local(program) => program.network(),
                RunnerKind::Remote(_) => None,
            },
            ("server", name) => match &self.gateway.servers.get(name)?.0.transport {
                Transport::Stdio(program) => program.network(),
                Transport::Remote(_) => None,
            },
            _ => None,
        }
    }

    /// Notes where the daemon really listens, which sandboxes are told too.
    pub fn listen_on(&mut self, address: SocketAddr) {
        self.sources.listen = Some(address);
        let daemon = self.sources.data_dir.clone().map(|data_folder| DaemonSite { data_folder, port: address.port() });
        for program in self.programs() {
            if let Some(network) = network_of(program) {
                network.daemon.clone_from(&daemon);
            }
        }
    }
}

fn network_of(program: &mut Program) -> Option<&mut Network> {
    program.sandbox.as_mut()?.network.as_mut()
}

fn patterns(hosts: &[&str]) -> Result<Vec<HostPattern>, String> {
    hosts.iter().map(|host| host.parse()).collect()
}

/// A program that has a sandbox. Each error here follows "the sandbox of the agent NAME".
struct Sandboxed<'a> {
    owner: &'a str,
    program: &'a mut Program,
    variable: Lookup<'a>,
    named: &'a BTreeSet<String>,
}

impl Sandboxed<'_> {
    fn complete(mut self, known: Option<KnownAgent>, credentials: &Credentials) -> Result<(), String> {
        let needs = match (known, self.home()) {
            (Some(known), Some(home)) => known.needs(self.program, &home),
            _ => Needs::default(),
        };
        if let Some(sandbox) = &mut self.program.sandbox {
            sandbox.read.extend_from_slice(&needs.read);
            sandbox.write.extend_from_slice(&needs.write);
            sandbox.read_only.extend_from_slice(&needs.read_only);
            sandbox.create.extend_from_slice(&needs.create);
        }
        for (name, value) in &needs.variables {
            if self.program.variable(name).is_none() {
                self.program.env.insert((*name).into(), value.clone());
            }
        }
        let Some(mut network) = network_of(self.program).map(std::mem::take) else { return Ok(()) };
        network.owner.name = self.owner.into();
        network.outer_proxy = OuterProxy::from_variables(|name| self.own_or_daemons(name));
        network.unwanted = patterns(needs.unwanted_hosts)?;

        let listed = credentials.listed.get(self.owner);
        let mut chosen = Vec::new();
        for name in listed.into_iter().flatten() {
            let missing = || format!("lists the credential \"{name:.100}\", but there is no [credentials.{name:.100}]");
            chosen.push((name.clone(), credentials.tables.get(name).ok_or_else(missing)?.clone()));
        }
        let mut served_apis = Vec::new();
        for api in needs.apis {
            let is_listed = chosen.iter().any(|(_, credential)| credential.url_variable == api.url_variable);
            let wants_none = listed.is_some_and(Vec::is_empty);
            let own = if is_listed || wants_none { None } else { self.own_credential(api)? };
            if is_listed || own.is_some() {
                chosen.extend(own.map(|credential| (api.name.to_owned(), credential)));
                served_apis.push(api);
            } else if let Some(url) = self.program.variable(api.url_variable).and_then(|url| url.parse().ok()) {
                network.hosts.extend(Destination::of_url(&url).map(HostPattern::from));
            }
        }
        if served_apis.is_empty() {
            network.hosts.extend(patterns(needs.sign_in_hosts)?);
        }

        self.remove_keys(needs.unused_keys);
        for api in &served_apis {
            self.replace_keys(api);
        }
        self.add_credentials(&mut network, chosen)?;
        self.program.env.extend(network.variables());
        if let Some(known) = known {
            let fitted = known.fit_private_network(self.program, &served_apis);
            fitted.map_err(|problem| format!("can't be made: {problem}"))?;
        }
        if let Some(place) = network_of(self.program) {
            *place = network;
        }
        Ok(())
    }

    fn home(&self) -> Option<PathBuf> {
        let of_user = || towline_keeper::home_of(self.program.user.as_deref()?);
        self.program.env.get("HOME").map(PathBuf::from).or_else(of_user).or_else(std::env::home_dir)
    }

    /// Returns a variable that the config sets for the program, or else the daemon's.
    fn own_or_daemons(&self, name: &str) -> Option<String> {
        let value = self.program.env.get(name).cloned().or_else(|| (self.variable)(name));
        value.filter(|value| !value.trim().is_empty())
    }

    /// Returns the keys that the agent has for an API: those in its `env`, or else those that it would inherit with no sandbox.
    fn keys(&self, api: &ModelApi) -> Vec<(&'static ModelKey, String)> {
        let has_own = api.keys.iter().any(|key| self.program.env.contains_key(key.variable));
        let may_use = |name: &str| match &self.program.inherit {
            _ if has_own => self.program.env.contains_key(name),
            Inherit::Only(names) => names.iter().any(|listed| listed == name),
            _ => !self.named.contains(name),
        };
        let usable = api.keys.iter().filter(|key| may_use(key.variable));
        usable.filter_map(|key| Some((key, self.own_or_daemons(key.variable)?))).collect()
    }

    /// Makes a credential of the keys that the agent has for an API, if it has any.
    fn own_credential(&self, api: &ModelApi) -> Result<Option<Credential>, String> {
        let mut headers: Vec<(String, String)> = Vec::new();
        for (key, value) in self.keys(api) {
            if headers.iter().all(|(name, _)| name != key.header) {
                headers.push((key.header.into(), format!("{}{}", key.scheme, value.trim())));
            }
        }
        if headers.is_empty() {
            return Ok(None);
        }
        // The key goes only where the agent itself would have sent it.
        let url = self.own_or_daemons(api.url_variable).unwrap_or_else(|| api.usual_url.into());
        if !url::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(format!("needs an http:// or https:// URL in {}", api.url_variable));
        }
        Ok(Some(Credential { url, headers, url_variable: api.url_variable.into(), key_variable: None }))
    }

    /// Puts a stand-in in the place of each key that the agent has for an API. It signs in differently with each.
    fn replace_keys(&mut self, api: &ModelApi) {
        let mut variables: Vec<_> = self.keys(api).into_iter().map(|(key, _)| key.variable).collect();
        if variables.is_empty() {
            variables.push(api.keys[0].variable);
        }
        self.remove_keys(api.keys);
        for name in variables {
            self.program.env.insert(name.into(), STAND_IN.into());
        }
    }

    fn remove_keys(&mut self, keys: &[ModelKey]) {
        for key in keys {
            self.program.env.remove(key.variable);
            self.program.withheld.push(key.variable.into());
        }
    }

    fn add_credentials(&mut self, network: &mut Network, chosen: Vec<(String, Credential)>) -> Result<(), String> {
        let mut url_variables = Vec::new();
        for (name, credential) in chosen {
            if url_variables.contains(&credential.url_variable) {
                return Err(format!("has two credentials with the url_env {}; leave one out", credential.url_variable));
            }
            url_variables.push(credential.url_variable.clone());

            self.program.env.retain(|_, value| !credential.has_key(value));
            let holders = std::env::vars_os().filter(|(_, value)| credential.has_key(&value.to_string_lossy()));
            self.program.withheld.extend(holders.map(|(name, _)| name.to_string_lossy().into_owned()));

            let Credential { url, headers, url_variable, key_variable } = credential;
            let local_url = network.add_credential(towline_proxy::Credential { name, url, headers });
            self.program.env.insert(url_variable, local_url);
            if let Some(name) = key_variable {
                self.program.env.insert(name, STAND_IN.into());
            }
        }
        Ok(())
    }
}
