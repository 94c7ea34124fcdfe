//! Renders the reference page from the schema, with one section for each table of the file.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::file::File;

const NOTICE: &str = "<!-- Generated from crates/config. Change the doc comments there, not this file. -->";
const INTRODUCTION: &str = include_str!("introduction.md");
const TOP_DESCRIPTION: &str = "These keys go at the top of the file, before the first table.";

/// What comes before the last paragraph of a doc comment, if that describes the default.
const DEFAULT_MARK: &str = "\n\nDefault: ";

/// One table of the config file.
pub(super) struct Table<'a> {
    /// Its dotted name, such as `servers.NAME`. That of the top of the file is empty.
    pub(super) path: String,
    is_repeated: bool,
    description: &'a str,
    schema: &'a Value,
}

pub(super) fn render(schema: &Value) -> String {
    let mut page = format!("{NOTICE}\n\n{INTRODUCTION}");
    for table in tables(schema) {
        page.push_str(&table.render());
    }
    page
}

/// Lists all tables, each before those inside it.
pub(super) fn tables(schema: &Value) -> Vec<Table<'_>> {
    let top = Table { path: String::new(), is_repeated: false, description: TOP_DESCRIPTION, schema };
    let mut tables = Vec::new();
    top.collect_into(&mut tables);
    tables
}

impl<'a> Table<'a> {
    fn collect_into(self, tables: &mut Vec<Self>) {
        let inner: Vec<_> = self.keys().iter().filter_map(|key| self.inner_table(key)).collect();
        tables.push(self);
        for table in inner {
            table.collect_into(tables);
        }
    }

    /// Returns the table that `key` holds, if it holds one or more with keys of their own.
    fn inner_table(&self, key: &str) -> Option<Self> {
        let schema = &self.schema["properties"][key];
        let description = self.description_of(key);
        let path = if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) };
        if has_keys(schema) {
            Some(Self { path, is_repeated: false, description, schema })
        } else if has_keys(&schema["items"]) {
            Some(Self { path, is_repeated: true, description, schema: &schema["items"] })
        } else if has_keys(&schema["additionalProperties"]) {
            let path = format!("{path}.{}", placeholder(key));
            Some(Self { path, is_repeated: false, description, schema: &schema["additionalProperties"] })
        } else {
            None
        }
    }

    fn header(&self) -> String {
        if self.path.is_empty() {
            String::new()
        } else if self.is_repeated {
            format!("[[{}]]", self.path)
        } else {
            format!("[{}]", self.path)
        }
    }

    /// Returns the keys in the order of their struct, which the schema does not keep. They come from the parser's error
    /// for an unknown key, so this also proves that the schema has exactly the keys that the parser takes.
    fn keys(&self) -> Vec<String> {
        let header = self.header().replace("CODE", "aa").replace("TOOL", "pipelock-block");
        let fault = File::parse(&format!("{header}\nunheard_of = 1"), &|_| None).err().unwrap();
        let (_, expected) = fault.problem.split_once(", expected ").unwrap();
        let keys: Vec<_> = expected.split('`').skip(1).step_by(2).map(String::from).collect();

        let in_schema: BTreeSet<_> = self.schema["properties"].as_object().unwrap().keys().collect();
        assert_eq!(in_schema, keys.iter().collect(), "the schema and the parser differ in the keys of {header}");
        keys
    }

    fn render(&self) -> String {
        let heading = if self.path.is_empty() { "Top-level keys".to_owned() } else { format!("`{}`", self.header()) };
        let mut section = format!("\n## {heading}\n\n{}\n\n", self.description);
        section.push_str("| Key | Type | Default | Meaning |\n|---|---|---|---|\n");
        for key in self.keys() {
            if self.inner_table(&key).is_some() {
                continue;
            }
            let type_name = type_name(&self.schema["properties"][&key]);
            let default = self.default_of(&key);
            let meaning = self.meaning_of(&key);
            section.push_str(&format!("| `{key}` | {type_name} | {default} | {meaning} |\n"));
        }
        section
    }

    fn description_of(&self, key: &str) -> &'a str {
        let description = self.schema["properties"][key]["description"].as_str();
        description.unwrap_or_else(|| panic!("the key `{key}` of {} needs a doc comment", self.header()))
    }

    fn meaning_of(&self, key: &str) -> String {
        let meaning = self.description_of(key).split(DEFAULT_MARK).next().unwrap();
        meaning.replace("\n\n", " ").replace('|', "\\|")
    }

    pub(super) fn default_of(&self, key: &str) -> String {
        let value = self.schema["properties"][key].get("default");
        if let Some((_, in_words)) = self.description_of(key).split_once(DEFAULT_MARK) {
            assert!(value.is_none_or(is_empty), "`{key}` has a fixed default, so its comment must not give one");
            return in_words.to_owned();
        }
        if self.schema["required"].as_array().is_some_and(|required| required.contains(&key.into())) {
            return "required".into();
        }
        match value {
            Some(value) if !is_empty(value) => format!("`{}`", toml::Value::try_from(value).unwrap()),
            _ => "none".into(),
        }
    }
}

fn has_keys(schema: &Value) -> bool {
    schema.get("properties").is_some()
}

fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|table| table.is_empty())
}

/// Returns the word that stands for the name of one of the tables under `key`.
fn placeholder(key: &str) -> &'static str {
    match key {
        "bridge" => "TYPE",
        "proposals" => "TOOL",
        "signals" => "CODE",
        _ => "NAME",
    }
}

fn type_name(schema: &Value) -> String {
    if let Some(title) = schema["title"].as_str() {
        return title.to_owned();
    }
    if let Some(words) = schema["anyOf"][0]["enum"].as_array() {
        let words: Vec<_> = words.iter().map(|word| format!("`{word}`")).collect();
        let (last, others) = words.split_last().unwrap();
        return if others.is_empty() { last.clone() } else { format!("{} or {last}", others.join(", ")) };
    }
    match schema["type"].as_str().unwrap() {
        "array" if schema["items"].get("anyOf").is_some() => format!("list of {}", type_name(&schema["items"])),
        "array" => format!("list of {}s", type_name(&schema["items"])),
        "object" => format!("table of {}s", type_name(&schema["additionalProperties"])),
        "integer" if schema["minimum"] == 1 && schema.get("maximum").is_none() => "integer above 0".into(),
        other => other.into(),
    }
}
