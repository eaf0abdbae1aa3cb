//! The flags for images, videos and recordings, which keep their order among one another.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use ocellus::{Input, Part};

use crate::attachment::{Attachment, Location, Scratch};
use crate::failure::Failure;

const FLAGS: [(Input, &str); 3] = [
    (Input::Image, "An image file or URL"),
    (Input::Video, "An MP4, MOV, WebM or GIF file or URL, read through ffmpeg"),
    (Input::Audio, "A WAV, FLAC, MP3, Ogg Vorbis or M4A file or URL, or any that ffmpeg reads"),
];

/// In the order given.
pub struct MediaArguments(pub Vec<Attachment>);

impl MediaArguments {
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().filter_map(|attachment| attachment.location.path()).map(PathBuf::from)
    }

    pub fn takes_stdin(&self) -> bool {
        self.0.iter().any(|attachment| attachment.location.is_stdin())
    }

    pub fn read(&self, scratch: &mut Scratch) -> Result<Vec<Part>, Failure> {
        Ok(crate::limits::read_media(&self.0, scratch)?)
    }
}

impl Args for MediaArguments {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.map(|(kind, help)| {
            let flag = Arg::new(kind.name()).long(kind.name()).help(format!("{help}; repeat the flag for several"));
            flag.value_name("FILE|URL").value_parser(value_parser!(PathBuf)).action(ArgAction::Append)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for MediaArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for (kind, _) in FLAGS {
            let values = matches.get_many::<PathBuf>(kind.name()).into_iter().flatten();
            let attachments = values.map(|it| Attachment { kind, location: Location::of_argument(it.as_os_str()) });
            given.extend(matches.indices_of(kind.name()).into_iter().flatten().zip(attachments));
        }
        given.sort_by_key(|(index, _)| *index);
        Ok(Self(given.into_iter().map(|(_, attachment)| attachment).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
