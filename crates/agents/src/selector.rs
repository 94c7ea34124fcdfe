//! One thing that a session lets its client choose, such as the model.

use towline_wire::Object;

/// An error names no more choices than this.
const MAX_NAMED: usize = 60;

#[derive(Default)]
pub(crate) struct Selector {
    /// The id of its config option. With none, an older method sets it.
    pub(crate) option: Option<String>,
    pub(crate) current: Option<String>,
    choices: Vec<String>,
    /// This is the answer to the request to set it.
    pub(crate) outcome: Option<Result<(), String>>,
}

impl Selector {
    /// Reads the config option of this `category`, in an object that may have `configOptions`.
    pub(crate) fn of_option(holder: &Object, category: &str) -> Option<Self> {
        let mut options = holder.elements("configOptions").into_iter().map(Object::or_empty);
        let option = options.find(|option| option.string("category").as_deref() == Some(category))?;
        let mut choices = Vec::new();
        for entry in option.elements("options").into_iter().map(Object::or_empty) {
            // An entry is a choice, or a group of them.
            choices.extend(texts(&entry, "options", "value"));
            choices.extend(entry.string("value").map(String::from));
        }
        let current = option.string("currentValue")?.into();
        Some(Self { option: Some(option.string("id")?.into()), current: Some(current), choices, outcome: None })
    }

    /// Reads the choice of model in the answer that opens a session.
    pub(crate) fn of_model(session: &Object) -> Self {
        Self::of_option(session, "model").unwrap_or_else(|| {
            let models = session.child("models");
            let current = models.string("currentModelId").map(String::from);
            Self { current, choices: texts(&models, "availableModels", "modelId"), ..Self::default() }
        })
    }

    pub(crate) fn offers(&self, value: &str) -> bool {
        self.current.as_deref() == Some(value) || self.choices.iter().any(|choice| choice == value)
    }

    /// Says what there is to choose from, for the end of an error.
    pub(crate) fn advice(&self) -> String {
        if self.choices.is_empty() {
            return "it offers no choice".into();
        }
        let named: Vec<_> = self.choices.iter().take(MAX_NAMED).map(|choice| format!("{choice:.100}")).collect();
        match self.choices.len() - named.len() {
            0 => format!("choose one of: {}", named.join(", ")),
            more => format!("choose one of: {}, or one of {more} more", named.join(", ")),
        }
    }
}

/// Returns the string `member` of each object in the array `list`.
fn texts(holder: &Object, list: &str, member: &str) -> Vec<String> {
    let items = holder.elements(list).into_iter().map(Object::or_empty);
    items.filter_map(|item| item.string(member).map(String::from)).collect()
}
