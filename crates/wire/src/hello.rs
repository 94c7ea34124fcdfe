//! What a server says about itself, readable from either era's handshake and answerable in both.

use crate::meta::{SERVER_INFO, TASKS_EXTENSION, TOWLINE_INFO};
use crate::{Era, Object, Revision, json};

#[derive(Debug, Clone)]
pub struct Hello {
    pub revision: Revision,
    /// The raw result of `initialize` or `server/discover`.
    result: String,
    capabilities: String,
    info: String,
}

impl Hello {
    /// Reads the result of `initialize`. An unknown revision counts as the last with sessions, since it has them.
    pub fn from_initialize(result: &str) -> Option<Self> {
        let object = Object::parse(result).ok()?;
        let revision = Revision::for_session(&object.string("protocolVersion")?);
        Some(Self::new(revision, &object, object.object("serverInfo")))
    }

    /// Reads the result of `server/discover`, if it offers a stateless revision that Towline speaks.
    pub fn from_discover(result: &str) -> Option<Self> {
        let object = Object::parse(result).ok()?;
        let offered = object.elements("supportedVersions").contains(&Revision::MODERN.to_json().as_str());
        if !offered {
            return None;
        }
        Some(Self::new(Revision::MODERN, &object, object.child("_meta").object(SERVER_INFO)))
    }

    fn new(revision: Revision, result: &Object, info: Option<Object>) -> Self {
        Self {
            revision,
            result: result.text().to_owned(),
            capabilities: result.child("capabilities").text().to_owned(),
            info: info.map_or(TOWLINE_INFO, |info| info.text()).to_owned(),
        }
    }

    pub fn era(&self) -> Era {
        self.revision.era()
    }

    /// The server's raw implementation info.
    pub fn info(&self) -> &str {
        &self.info
    }

    pub fn instructions(&self) -> Option<String> {
        Object::or_empty(&self.result).string("instructions").map(Into::into)
    }

    pub fn offers(&self, capability: &str) -> bool {
        Object::or_empty(&self.capabilities).has(capability)
    }

    /// Whether a capability has a flag such as `listChanged` set.
    pub fn offers_flag(&self, capability: &str, flag: &str) -> bool {
        Object::or_empty(&self.capabilities).child(capability).is_true(flag)
    }

    /// The raw result of `initialize` for a session of `revision`.
    pub fn initialize_result(&self, revision: Revision) -> String {
        let result = Object::or_empty(&self.result);
        let edit = result.edit().set("protocolVersion", revision.to_json()).default("serverInfo", &self.info);
        match self.era() {
            Era::Legacy => edit.default("capabilities", "{}").finish(),
            Era::Modern => edit
                .set("capabilities", without_tasks(&self.capabilities))
                .remove("supportedVersions")
                .remove("resultType")
                .remove("ttlMs")
                .remove("cacheScope")
                .finish(),
        }
    }

    /// The raw result of `server/discover`.
    pub fn discover_result(&self) -> String {
        let result = Object::or_empty(&self.result);
        let edit = result
            .edit()
            .set("supportedVersions", json::array(Revision::ALL.map(Revision::to_json)))
            .set("_meta", result.child("_meta").edit().default(SERVER_INFO, &self.info).finish())
            .default("resultType", r#""complete""#)
            .default("ttlMs", "0")
            .set("cacheScope", r#""private""#);
        match self.era() {
            Era::Modern => edit.finish(),
            Era::Legacy => edit
                .set("capabilities", without_tasks(&self.capabilities))
                .remove("protocolVersion")
                .remove("serverInfo")
                .finish(),
        }
    }
}

/// Capabilities as the other era may see them. The two eras' tasks are different protocols, so neither crosses over.
pub(crate) fn without_tasks(capabilities: &str) -> String {
    let capabilities = Object::or_empty(capabilities);
    let extensions = capabilities.object("extensions").map(|all| all.edit().remove(TASKS_EXTENSION).finish());
    capabilities.edit().remove("tasks").put("extensions", extensions).finish()
}
