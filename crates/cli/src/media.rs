//! The flags for images, videos and recordings, which keep their order among one another.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use ocellus::{Audio, Part, Video};

use crate::failure::Failure;
use crate::files;

const IMAGE: &str = "image";
const VIDEO: &str = "video";
const AUDIO: &str = "audio";

/// Each file with its flag, in the order given.
pub struct MediaArguments(Vec<(&'static str, PathBuf)>);

impl MediaArguments {
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(|(_, path)| path.clone())
    }

    pub fn read(&self) -> Result<Vec<Part>, Failure> {
        let read = |(flag, path): &(&str, PathBuf)| match *flag {
            IMAGE => files::read_image(IMAGE, path).map(Part::Image),
            AUDIO => Audio::open(path).map(Part::Audio).map_err(|error| files::unreadable(AUDIO, path, error)),
            _ => Video::open(path).map(Part::Video).map_err(|error| files::unreadable(VIDEO, path, error)),
        };
        self.0.iter().map(read).collect()
    }
}

impl Args for MediaArguments {
    fn augment_args(command: Command) -> Command {
        let files = |name| {
            Arg::new(name).long(name).value_name("FILE").value_parser(value_parser!(PathBuf)).action(ArgAction::Append)
        };
        command
            .arg(files(IMAGE).help("An image file; repeat the flag for several"))
            .arg(files(VIDEO).help("An MP4, MOV, WebM or GIF file, read through ffmpeg; repeat the flag for several"))
            .arg(files(AUDIO).help(
                "A WAV, FLAC, MP3, Ogg Vorbis or M4A file, or any that ffmpeg reads; repeat the flag for several",
            ))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for MediaArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut files = Vec::new();
        for flag in [IMAGE, VIDEO, AUDIO] {
            let paths = matches.get_many::<PathBuf>(flag).into_iter().flatten();
            files.extend(matches.indices_of(flag).into_iter().flatten().zip(paths.map(|path| (flag, path.clone()))));
        }
        files.sort();
        Ok(Self(files.into_iter().map(|(_, file)| file).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
