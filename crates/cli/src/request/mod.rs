//! Requests as JSON in OpenAI's form, which `batch` and `serve` both take.

mod conversation;
mod settings;

use ocellus::{Answer, Config, Message, Options, Part, Request, Role, Sequence};

pub use self::conversation::{Conversation, Piece, Turn};
pub use self::settings::{is_setting, read_settings};
use crate::attachment::Scratch;
use crate::failure::Failure;
use crate::options::OptionArguments;
use crate::problem::Problem;

/// About a million tokens. Tokenising more would take gigabytes, and hold up the other requests, only to refuse it.
const MAX_TEXT_BYTES: usize = 4 << 20;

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

    /// Checks the settings, and then reads the media, which may take `max_bytes` once they are decoded.
    pub fn prepare(&self, conversation: Conversation, options: Options, max_bytes: usize) -> Result<Prepared, Problem> {
        if conversation.text_bytes() > MAX_TEXT_BYTES {
            let message = format!("the messages have more than {} MiB of text; shorten them", MAX_TEXT_BYTES >> 20);
            return Err(Problem::new("prompt_too_long", message).at("messages"));
        }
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
        request.validate()?;
        let [own, flags] = [&request.options, &self.flags.options];
        if own.audio_window.or(flags.audio_window).is_some() && own.num_return_sequences > Some(1) {
            return Err(Problem::in_field("n", "must be 1 with audio_window"));
        }

        let (mut scratch, mut held) = (Scratch::default(), 0);
        for Turn { role, pieces } in conversation.0 {
            let mut message = Message::new(role);
            for piece in pieces {
                let part = match piece {
                    Piece::Text(text) => Part::Text(text),
                    Piece::Media(attachment) => attachment.read(&mut scratch).map_err(|it| it.at("messages"))?,
                };
                held += size_of_part(&part);
                if held > max_bytes {
                    let limit = max_bytes >> 20;
                    let message = format!("decoded, the media take more than {limit} MiB; send fewer or smaller ones");
                    return Err(Problem::new("request_too_large", message).at("messages"));
                }
                message.parts.push(part);
            }
            request.messages.push(message);
        }
        Ok(Prepared { request, scratch })
    }
}

fn size_of_part(part: &Part) -> usize {
    match part {
        Part::Image(image) => image.pixels().len(),
        Part::Audio(audio) => size_of_val(audio.samples()),
        _ => 0,
    }
}

/// The tokens of all of an answer's sequences.
pub fn completion_tokens(answer: &Answer) -> usize {
    let all = |sequences: &Vec<Sequence>| sequences.iter().map(|sequence| sequence.token_ids.len()).sum();
    answer.sequences.as_ref().map_or(answer.token_ids.len(), all)
}
