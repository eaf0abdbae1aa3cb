//! What is made from the list of options: the struct, its description, and what treats every field alike.

/// Describes one field of [`Options`](crate::Options), for front ends that build flags or forms.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OptionField {
    /// The name in Rust and in JSON.
    pub name: &'static str,
    /// The heading that it goes under.
    pub group: &'static str,
    /// What it does, in one line.
    pub help: &'static str,
    /// The kind of value.
    pub form: OptionForm,
}

/// How a person gives an option's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionForm {
    /// On or off.
    Switch,
    /// A number, word or list, which this placeholder stands for.
    Value(&'static str),
    /// Any text.
    Text,
    /// Any number of texts.
    Texts,
    /// A JSON document.
    Document,
}

/// Takes groups of `/// help` and `name: Type = RANGE;`.
macro_rules! options {
    ($($group:literal { $(#[doc = $help:literal] $name:ident: $type:ty = $range:ident;)* })*) => {
        /// Generation settings, under transformers' names. Whatever is `None` comes from the request's
        /// [`Config`](crate::Config), then from the checkpoint's files, then from transformers' defaults.
        #[derive(Clone, Debug, Default)]
        pub struct Options {
            $($(#[doc = $help] pub $name: Option<$type>,)*)*
            /// Settings that Ocellus lacks. They are kept so that a neutral value can override an inherited one.
            lacking: std::collections::BTreeMap<&'static str, Value>,
        }

        impl Options {
            /// Every option.
            pub const FIELDS: &[OptionField] = &[
                $($(OptionField { name: stringify!($name), group: $group, help: $help.trim_ascii(), form: $range.form },)*)*
            ];

            /// The type of each of the fields, in TypeScript.
            #[cfg(test)]
            pub(crate) fn typescript(config: &ts_rs::Config) -> Vec<String> {
                vec![$($(<$type as ts_rs::TS>::name(config),)*)*]
            }

            /// Returns whether there is such a field.
            fn set_declared(&mut self, name: &str, value: &Value) -> Result<bool, Error> {
                match name {
                    $($(stringify!($name) => self.$name = Some($range.read(stringify!($name), value)?),)*)*
                    _ => return Ok(false),
                }
                Ok(true)
            }

            pub(crate) fn has(&self, name: &str) -> bool {
                match name {
                    $($(stringify!($name) => self.$name.is_some(),)*)*
                    _ => self.lacking.contains_key(name),
                }
            }

            fn check_ranges(&self) -> Result<(), Error> {
                $($($range.check(stringify!($name), self.$name.as_ref())?;)*)*
                Ok(())
            }

            fn inherit(&mut self, lower: &Self) {
                $($(if self.$name.is_none() {
                    self.$name.clone_from(&lower.$name);
                })*)*
                for (name, value) in &lower.lacking {
                    self.lacking.entry(name).or_insert_with(|| value.clone());
                }
            }
        }
    };
}

pub(super) use options;
