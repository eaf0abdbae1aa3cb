//! Why a prompt, a region or a processor's settings were refused.

use crate::Task;
use crate::task::Input;

/// A prompt, a region or a setting that cannot be used. Each message is one line that ends with the remedy.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// The prompt begins with something like a tag that names no task.
    #[error("{tag} is not a task of Florence-2; use free text or one of {}", tags(|_| true))]
    UnknownTag {
        /// The word as it was written.
        tag: String,
    },

    /// Something stands beside the tag of a task that takes no input.
    #[error("{task} takes no input; give the tag alone, or use one of {}", tags(|input| input == Input::Words))]
    UnwantedInput {
        /// The task.
        task: Task,
    },

    /// A task that looks for something was not told what.
    #[error("{task} needs words to look for; write them after the tag, as in \"{task}a green car\"")]
    MissingInput {
        /// The task.
        task: Task,
    },

    /// A task about a region was given none.
    #[error(
        "{task} needs a region; give one as x1,y1,x2,y2 in pixels, or write four locations after the tag, as in \
        \"{task}<loc_100><loc_200><loc_600><loc_900>\""
    )]
    MissingRegion {
        /// The task.
        task: Task,
    },

    /// What follows the tag of a task about a region is no list of points.
    #[error(
        "the text with {task} is not a region; write only an even number of locations, at least four, each from \
        <loc_0> to <loc_999>, or give the tag alone and a region in pixels"
    )]
    BadLocations {
        /// The task.
        task: Task,
    },

    /// A region was given both in pixels and in the prompt.
    #[error("{task} was given a region both in pixels and as locations in the prompt; give only one")]
    TwoRegions {
        /// The task.
        task: Task,
    },

    /// A region was given to a task that takes none, or with free text.
    #[error(
        "{} takes no region; leave the region out, or use one of {}",
        task.map_or("a prompt without a task", Task::tag), tags(|input| input == Input::Region)
    )]
    UnwantedRegion {
        /// The task, or none for free text.
        task: Option<Task>,
    },

    /// A region is empty or inverted, or has a side that is not finite.
    #[error("the region {} is no rectangle; give finite x1,y1,x2,y2 with x1 < x2 and y1 < y2", commas(region))]
    BadRegion {
        /// The given region.
        region: [f64; 4],
    },

    /// No part of a region is in the picture.
    #[error(
        "the region {} lies outside the {width}x{height} image; give pixels of the upright image, counted from its \
        top left corner",
        commas(region)
    )]
    RegionOutside {
        /// The given region.
        region: [f64; 4],
        /// The picture's width.
        width: usize,
        /// The picture's height.
        height: usize,
    },

    /// A processor's setting has a value that cannot be followed.
    #[error("cannot use `{name}` of processor_config.json; it must be {allowed}")]
    BadSetting {
        /// The setting's key.
        name: &'static str,
        /// The values that it may take.
        allowed: &'static str,
    },
}

impl TaskError {
    /// Whether the fault is in the region given in pixels, or in the lack of one, and not in the prompt's text.
    pub fn is_about_region(&self) -> bool {
        matches!(
            self,
            Self::MissingRegion { .. }
                | Self::TwoRegions { .. }
                | Self::UnwantedRegion { .. }
                | Self::BadRegion { .. }
                | Self::RegionOutside { .. }
        )
    }
}

fn tags(wanted: impl Fn(Input) -> bool) -> String {
    Task::ALL.into_iter().filter(|task| wanted(task.input())).map(Task::tag).collect::<Vec<_>>().join(", ")
}

/// Numbers as a region is typed: `10,20,30,40`.
pub(crate) fn commas(numbers: &[impl ToString]) -> String {
    numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}
