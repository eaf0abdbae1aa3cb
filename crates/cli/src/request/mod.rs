//! Requests as JSON in OpenAI's form, which `batch` and `serve` both take.

mod conversation;
mod settings;

use ocellus::{Answer, Config, Message, Options, Part, Request, Role, Sequence};

pub use self::conversation::{Conversation, Piece, Turn};
pub use self::settings::{is_setting, read_settings, suggestion};
use crate::attachment::Scratch;
use crate::failure::Failure;
use crate::limits;
use crate::options::OptionArguments;
use crate::problem::Problem;

/// What the command's flags give to requests that leave it open.
pub struct Defaults {
    system: Option<String>,
    flags: Config,
}

/// A request with its media read.
pub struct Prepared {
    pub request: Request,
    /// To be kept until the request has ended.
    pub scratch: Scratch,
}

impl Defaults {
    pub fn new(system: Option<String>, options: &OptionArguments) -> Result<Self, Failure> {
        let mut request = Request::new([]);
        request.options = options.options()?;
        limits::get().check(&request)?;
        request.validate()?;
        let mut flags = Config::default();
        flags.options = request.options;
        Ok(Self { system, flags })
    }

    /// Leaves the flags' stop words out of the text, as OpenAI's clients expect.
    pub fn dropping_stop_words(mut self) -> Self {
        let options = &mut self.flags.options;
        options.drop_stop_word = options.drop_stop_word.or(options.stop_words.as_ref().map(|_| true));
        self
    }

    /// Checks the settings, and then reads the media.
    pub fn prepare(&self, mut conversation: Conversation, options: Options) -> Result<Prepared, Problem> {
        let has_system = conversation.0.iter().any(|turn| turn.role == Role::System);
        let system = self.system.as_ref().filter(|_| !has_system);
        let mut request = Request::new(system.map(|text| Message::system().text(text)));
        (request.options, request.config) = (options, Some(self.flags.clone()));
        // OpenAI samples unless told not to, so its clients ask for several answers without a temperature.
        let decides = |it: &Options| it.do_sample.is_some() || it.temperature.is_some() || it.num_beams.is_some();
        if request.options.num_return_sequences > Some(1) && !decides(&request.options) && !decides(&self.flags.options)
        {
            request.options.do_sample = Some(true);
        }
        limits::get().check(&request)?;
        request.validate()?;
        let [own, flags] = [&request.options, &self.flags.options];
        if own.audio_window.or(flags.audio_window).is_some() && own.num_return_sequences > Some(1) {
            return Err(Problem::in_field("n", "must be 1 with audio_window"));
        }

        let mut scratch = Scratch::default();
        let media = limits::read_media(conversation.attachments().map(|attachment| &*attachment), &mut scratch);
        let mut media = media.map_err(|problem| problem.at("messages"))?.into_iter();
        for Turn { role, pieces } in conversation.0 {
            let mut message = Message::new(role);
            message.parts.extend(pieces.into_iter().filter_map(|piece| match piece {
                Piece::Text(text) => Some(Part::Text(text)),
                Piece::Media(_) => media.next(),
            }));
            request.messages.push(message);
        }
        Ok(Prepared { request, scratch })
    }
}

/// The tokens of all of an answer's sequences.
pub fn completion_tokens(answer: &Answer) -> usize {
    let all = |sequences: &Vec<Sequence>| sequences.iter().map(|sequence| sequence.token_ids.len()).sum();
    answer.sequences.as_ref().map_or(answer.token_ids.len(), all)
}
