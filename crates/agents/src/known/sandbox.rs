//! What each known agent needs in a sandbox, so that `sandbox = true` is enough.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use towline_keeper::{Program, TEMPORARY_FOLDER, Wanted};

use super::{KnownAgent, codex, git_settings};

/// An API whose key the agent takes from a variable, and whose URL another variable can change.
pub struct ModelApi {
    pub name: &'static str,
    pub usual_url: &'static str,
    pub url_variable: &'static str,
    /// The first is the one to use when the agent has no key of its own.
    pub keys: &'static [ModelKey],
}

pub struct ModelKey {
    pub variable: &'static str,
    pub header: &'static str,
    /// This goes before the key in the header.
    pub scheme: &'static str,
}

const fn bearer(variable: &'static str) -> ModelKey {
    ModelKey { variable, header: "authorization", scheme: "Bearer " }
}

const ANTHROPIC_KEY: ModelKey = ModelKey { variable: "ANTHROPIC_API_KEY", header: "x-api-key", scheme: "" };

const ANTHROPIC: ModelApi = ModelApi {
    name: "anthropic",
    usual_url: "https://api.anthropic.com",
    url_variable: "ANTHROPIC_BASE_URL",
    keys: &[ANTHROPIC_KEY, bearer("ANTHROPIC_AUTH_TOKEN"), bearer("CLAUDE_CODE_OAUTH_TOKEN")],
};
const OPENAI: ModelApi = ModelApi {
    name: "openai",
    usual_url: "https://api.openai.com/v1",
    url_variable: "OPENAI_BASE_URL",
    keys: &[bearer("OPENAI_API_KEY"), bearer("CODEX_API_KEY")],
};
const GOOGLE: ModelApi = ModelApi {
    name: "google",
    usual_url: "https://generativelanguage.googleapis.com",
    url_variable: "GOOGLE_GEMINI_BASE_URL",
    keys: &[ModelKey { variable: "GEMINI_API_KEY", header: "x-goog-api-key", scheme: "" }],
};
/// opencode's library expects the version in the URL.
const ANTHROPIC_V1: ModelApi =
    ModelApi { usual_url: "https://api.anthropic.com/v1", keys: &[ANTHROPIC_KEY], ..ANTHROPIC };

/// What opencode installs beside its settings.
const OPENCODE_IGNORED: &str = ".gitignore\nbun.lock\nnode_modules\npackage-lock.json\npackage.json\n";

/// What an agent's sandbox gets besides what its config lists. A relative path starts at the folder that it works in.
#[derive(Default)]
pub struct Needs {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Its settings, and all else that would make a later session run something or allow more.
    pub read_only: Vec<PathBuf>,
    pub create: Vec<Wanted>,
    pub apis: &'static [ModelApi],
    /// It has no use for these, and so must not get them.
    pub unused_keys: &'static [ModelKey],
    /// It needs these hosts where it has no key, and has been signed in by its own means.
    pub sign_in_hosts: &'static [&'static str],
    /// It works as well when these are refused.
    pub unwanted_hosts: &'static [&'static str],
    /// It gets these variables in a network of its own, unless it has them already.
    pub variables: Vec<(&'static str, String)>,
}

impl Needs {
    fn state_folder(&mut self, path: PathBuf) {
        self.create.push(Wanted { path: path.clone(), text: None });
        self.write.push(path);
    }

    /// Only what exists can be made read-only, so this is created. With no `text`, it is a folder.
    fn settings(&mut self, path: impl Into<PathBuf>, text: Option<&str>) {
        let path = path.into();
        // A project's symlinks are a stranger's work, and must open nothing.
        if path.is_absolute() {
            self.read_linked(&path);
        }
        self.create.push(Wanted { path: path.clone(), text: text.map(String::from) });
        self.read_only.push(path);
    }

    /// People keep settings elsewhere, and link to them. This opens where `path` leads, and each entry of it if it is a folder.
    fn read_linked(&mut self, path: &Path) {
        let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let links = entries.chain([path.to_owned()]).filter(|path| path.is_symlink());
        self.read.extend(links.filter_map(|link| link.canonicalize().ok()));
    }

    fn settings_folders(&mut self, parent: &Path, names: &[&str]) {
        for name in names {
            self.settings(parent.join(name), None);
        }
    }

    fn read_if_there(&mut self, path: PathBuf) {
        if path.exists() {
            self.read.push(path);
        }
    }

    /// Opens the packages that the agent was installed among, and the Node.js that runs it.
    fn installation(&mut self, program: &Program) {
        let script = program.args.iter().find(|argument| argument.contains("node_modules/")).map(PathBuf::from);
        for file in program.executable().into_iter().chain(script) {
            let Ok(real) = file.canonicalize() else { continue };
            let outermost = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
            self.read.extend(outermost.map(Path::to_owned));
        }
        let node = program.find_command("node").and_then(|path| path.canonicalize().ok());
        if let Some(bin) = node.as_deref().and_then(Path::parent)
            && bin.ends_with("bin")
            && let Some(prefix) = bin.parent()
        {
            for name in ["bin", "lib", "ssl"] {
                self.read_if_there(prefix.join(name));
            }
        }
        self.read.extend(node);
    }
}

impl KnownAgent {
    /// `home` is the home folder that its program gets.
    pub fn needs(self, program: &Program, home: &Path) -> Needs {
        let folder = |variable: &str, usual: &str| match program.variable(variable).map(PathBuf::from) {
            Some(path) if path.is_absolute() => path,
            _ => home.join(usual),
        };
        let mut needs = Needs::default();
        needs.installation(program);
        needs.read.extend(git_settings::files(home, &folder("XDG_CONFIG_HOME", ".config")));
        // All of them look for skills here.
        needs.read_if_there(home.join(".agents"));
        // What is in the user's own cache runs outside the sandbox later.
        if !program.sandbox.as_ref().is_some_and(|sandbox| sandbox.write.contains(&home.join(".npm"))) {
            needs.variables.push(("npm_config_cache", format!("{TEMPORARY_FOLDER}/npm")));
        }

        match self {
            Self::Claude => {
                let own = folder("CLAUDE_CONFIG_DIR", ".claude");
                needs.state_folder(own.clone());
                needs.settings(own.join("settings.json"), Some("{}\n"));
                needs.settings(own.join("CLAUDE.md"), Some(""));
                needs.settings_folders(&own, &["agents", "commands", "hooks", "plugins", "rules", "skills"]);
                needs.settings(".claude", None);
                // This has its user's MCP servers, and the tools that were allowed in each project.
                needs.read_if_there(home.join(".claude.json"));
                needs.read_only.extend([home.join(".claude.json"), own.join(".claude.json"), ".mcp.json".into()]);
                needs.apis = &[ANTHROPIC];
                needs.sign_in_hosts = &["api.anthropic.com:443", "platform.claude.com:443"];
                needs.variables.push(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()));
                needs.variables.push(("CLAUDE_CODE_TMPDIR", TEMPORARY_FOLDER.into()));
            }
            Self::Codex => {
                let own = folder("CODEX_HOME", ".codex");
                needs.state_folder(own.clone());
                needs.settings(own.join("config.toml"), Some(""));
                needs.settings(own.join("hooks.json"), Some("{}\n"));
                needs.settings(own.join("AGENTS.md"), Some(""));
                needs.settings_folders(&own, &["rules"]);
                needs.settings(".codex", None);
                match codex_account(program, &own) {
                    CodexAccount::OwnProvider => {}
                    CodexAccount::SignedIn => needs.unused_keys = OPENAI.keys,
                    CodexAccount::Key => needs.apis = &[OPENAI],
                }
                needs.sign_in_hosts = &["api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443"];
                needs.unwanted_hosts = &["chatgpt.com", "ab.chatgpt.com"];
            }
            Self::Gemini => {
                let own = folder("GEMINI_CLI_HOME", "").join(".gemini");
                needs.state_folder(own.clone());
                needs.settings(own.join("settings.json"), Some("{}\n"));
                needs.settings(own.join("trustedFolders.json"), Some("{}\n"));
                needs.settings(own.join("GEMINI.md"), Some(""));
                needs.settings_folders(&own, &["commands", "extensions", "policies", "skills"]);
                needs.settings(".gemini", None);
                needs.apis = &[GOOGLE];
                needs.sign_in_hosts = &["cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"];
                needs.unwanted_hosts = &["play.googleapis.com"];
            }
            Self::Opencode => {
                let own = folder("XDG_CONFIG_HOME", ".config").join("opencode");
                needs.read.push(own.clone());
                needs.read_linked(&own);
                for folder in [own, ".opencode".into()] {
                    // It won't start unless it finds this file, or can write it.
                    needs.create.push(Wanted { path: folder.join(".gitignore"), text: Some(OPENCODE_IGNORED.into()) });
                    needs.read_only.push(folder);
                }
                // Its own installer puts it here, and it looks for settings here too.
                needs.read_if_there(home.join(".opencode"));
                needs.read_only.push(home.join(".opencode"));
                needs.state_folder(folder("XDG_CACHE_HOME", ".cache").join("opencode"));
                needs.state_folder(folder("XDG_DATA_HOME", ".local/share").join("opencode"));
                needs.state_folder(folder("XDG_STATE_HOME", ".local/state").join("opencode"));
                needs.read_only.extend(["opencode.json".into(), "opencode.jsonc".into()]);
                needs.apis = &[ANTHROPIC_V1, OPENAI];
                needs.sign_in_hosts = &["opencode.ai:443"];
                needs.variables.push(("OPENCODE_DISABLE_AUTOUPDATE", "1".into()));
                needs.variables.push(("OPENCODE_DISABLE_MODELS_FETCH", "1".into()));
            }
        }
        needs
    }

    /// Does what variables alone can't, once its program has those of a private network. `held` has the APIs whose keys the
    /// proxy holds.
    pub fn fit_private_network(self, program: &mut Program, held: &[&ModelApi]) -> Result<(), String> {
        if self != Self::Codex {
            return Ok(());
        }
        let mut config = super::json_variable(program, codex::CONFIG)?;
        // With its usual provider, Codex would save the stand-in for the key as its user's sign-in.
        if let Some(api) = held.first() {
            let provider = json!({
                "name": "OpenAI through Towline",
                "base_url": program.variable(api.url_variable),
                "env_key": api.keys[0].variable,
                "wire_api": "responses",
            });
            config.insert("model_provider".into(), "towline".into());
            codex::table(&mut config, "model_providers")?.insert("towline".into(), provider);
        }
        // At each start it fetches a list of plugins from GitHub, and nobody should be asked about that. So Codex itself
        // tries GitHub without the proxy, which fails, while its commands still use the proxy.
        let for_commands = codex::table(codex::table(&mut config, "shell_environment_policy")?, "set")?;
        for name in ["NO_PROXY", "no_proxy"] {
            let direct = program.variable(name).unwrap_or_default();
            program.env.insert(name.into(), format!("github.com,{direct}"));
            for_commands.insert(name.into(), direct.into());
        }
        program.env.insert(codex::CONFIG.into(), Value::Object(config).to_string());
        Ok(())
    }
}

/// What Codex's user has chosen, which a key in a variable must not overrule.
enum CodexAccount {
    OwnProvider,
    /// The agent can write the file that says so, and so this must gain it nothing.
    SignedIn,
    Key,
}

fn codex_account(program: &Program, own_folder: &Path) -> CodexAccount {
    let read = |name: &str| towline_base::text::read(&own_folder.join(name), 1 << 20).unwrap_or_default();
    let in_variable =
        super::json_variable(program, codex::CONFIG).is_ok_and(|config| config.contains_key("model_provider"));
    let file: toml::Table = read("config.toml").parse().unwrap_or_default();
    let in_file = file.get("model_provider").is_some_and(|provider| provider.as_str() != Some("openai"));
    let is_signed_in = serde_json::from_str::<Value>(&read("auth.json")).is_ok_and(|auth| auth["tokens"].is_object());
    if in_variable || in_file || program.variable("MODEL_PROVIDER").is_some() {
        return CodexAccount::OwnProvider;
    }
    if is_signed_in { CodexAccount::SignedIn } else { CodexAccount::Key }
}
