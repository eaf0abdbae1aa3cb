//! Decode steps on the device: recorded once, replayed, and read back later.

use std::collections::VecDeque;
use std::ops::Range;

use burn::tensor::{Int, Tensor};
use ocellus_checkpoint::BoxFuture;
use ocellus_models::{Cache, CacheShape, Decoder};
use ocellus_shaders::{Cursor, Device, NO_TOKEN, Recording, Sampling, choose_tokens, penalize_repeats};

use super::seat::Seat;
use crate::Error;
use crate::prompt::Prompt;

/// Each sequence's own part of a cache is a multiple of this, unless the longest possible answer needs less.
const CACHE_STEP: usize = 256;

/// A token to run.
#[derive(Clone, Copy)]
pub struct Input {
    pub sequence: usize,
    /// How many tokens precede it, the prompt's included.
    pub index: usize,
    pub token: u32,
}

/// What comes back for one input.
pub struct Output {
    /// The next token, if the device chose it.
    pub chosen: Option<u32>,
    /// Empty unless they were asked for.
    pub logits: Vec<f32>,
}

/// What a request asks of each step.
#[derive(Clone, Copy)]
pub struct Setup {
    /// How the device chooses tokens, with the repetition penalty, if it does.
    pub choice: Option<(Sampling, f32)>,
    pub reads_logits: bool,
    /// The most tokens of a sequence that pass through the decoder before any rope switch. An answer's last never does.
    pub longest: usize,
}

impl Setup {
    /// A capacity for sequences of `length` tokens, with room to go on.
    pub fn capacity(&self, shared: usize, length: usize) -> usize {
        (shared + (length - shared + CACHE_STEP / 4).next_multiple_of(CACHE_STEP)).min(self.longest)
    }
}

pub struct Batch<'a> {
    device: &'a Device,
    decoder: &'a Decoder,
    prompt: &'a Prompt,
    cache: &'a mut Cache,
    setup: Setup,
    seat: Option<&'a Seat>,
    /// Prompt lookup alternates between steps of one input and of several, so both stay recorded.
    single: Step,
    several: Option<Step>,
    /// The next step, until the host has looked up what its tokens need.
    waiting: Option<Vec<Cursor>>,
    unread: VecDeque<BoxFuture<'static, Result<Vec<Output>, Error>>>,
}

/// A step of a fixed number of inputs.
struct Step {
    cursors: Tensor<2, Int>,
    /// What the host looks up for the tokens, if anything.
    rows: Option<Tensor<2>>,
    sampler: Option<Sampler>,
    recording: Recording<Tensor<2>>,
}

struct Sampler {
    settings: Tensor<2, Int>,
    /// The penalty, and a one for each token that it applies to.
    repeats: Option<(f32, Tensor<2>)>,
}

impl<'a> Batch<'a> {
    /// Goes on from the prompt and the first sequence's `answer` so far, all of which but the last token is cached.
    pub fn new(
        device: &'a Device,
        decoder: &'a Decoder,
        prompt: &'a Prompt,
        answer: &[u32],
        cache: &'a mut Cache,
        setup: Setup,
    ) -> Self {
        let tokens = [&prompt.token_ids, answer].concat();
        let last = prompt.cursor(0, tokens.len() - 1, tokens[tokens.len() - 1]);
        let single = Step::new(device, decoder, &tokens, setup, &[last]);
        let unread = VecDeque::new();
        Self { device, decoder, prompt, cache, setup, seat: None, single, several: None, waiting: None, unread }
    }

    /// Has its steps run with those of other requests, whenever the seat has company.
    pub fn at(self, seat: &'a Seat) -> Self {
        seat.note_new_buffers();
        Self { seat: Some(seat), ..self }
    }

    fn shared_seat(&self) -> Option<&'a Seat> {
        self.seat.filter(|seat| seat.has_company())
    }

    /// Takes the logits of the prompt's last token as those of a first step.
    pub fn begin(&mut self, logits: &Tensor<2>) {
        self.single.choose(self.device, logits);
        self.unread.push_back(self.single.read(self.device, logits, self.setup));
    }

    /// The most tokens of a sequence that it runs.
    pub fn longest(&self) -> usize {
        self.setup.longest
    }

    /// Queues a step of these inputs. It starts when it is read.
    pub fn queue(&mut self, inputs: &[Input]) -> Result<(), Error> {
        self.make_room(inputs.iter().map(|input| input.index + 1).max().unwrap_or(0))?;
        self.waiting =
            Some(inputs.iter().map(|input| self.prompt.cursor(input.sequence, input.index, input.token)).collect());
        Ok(())
    }

    /// Starts the step that [`Self::queue`] was given.
    pub async fn launch(&mut self) -> Result<(), Error> {
        let Some(cursors) = self.waiting.take() else { return Ok(()) };
        let seat = self.shared_seat();
        let step = if cursors.len() == 1 {
            &mut self.single
        } else {
            self.several.take_if(|step| step.cursors.dims()[0] != cursors.len());
            self.several.get_or_insert_with(|| Step::new(self.device, self.decoder, &[], self.setup, &cursors))
        };
        Cursor::write(self.device, &cursors, &mut step.cursors);
        let looked_up = self.decoder.rows(&cursors).await?;
        let logits = if let Some(seat) = seat {
            let logits = seat.step(cursors, looked_up, self.cache).await?;
            step.choose(self.device, &logits);
            logits
        } else {
            looked_up.into_iter().zip(&mut step.rows).for_each(|(values, rows)| self.device.write(values, rows));
            step.run(self.device, self.decoder, self.cache)?
        };
        self.unread.push_back(step.read(self.device, &logits, self.setup));
        Ok(())
    }

    /// Whether a step can follow the last without the host. In company it does not, once those that were queued are read.
    pub fn runs_ahead(&self) -> bool {
        let may = self.shared_seat().is_none() || !self.unread.is_empty();
        may && self.single.sampler.is_some() && self.single.rows.is_none()
    }

    /// Queues steps of one sequence, each on the token that the device chose in the last, after `known` tokens of the
    /// answer have been read. A GPU gets one more than is needed, so that it never waits for the host.
    pub fn queue_ahead(&mut self, known: usize) -> Result<(), Error> {
        let depth = if self.device.is_gpu() && self.shared_seat().is_none() { 2 } else { 1 };
        let first_length = self.prompt.token_ids.len() + known;
        for length in first_length + self.unread.len()..(first_length + depth).min(self.setup.longest + 1) {
            self.make_room(length)?;
            let logits = self.single.run(self.device, self.decoder, self.cache)?;
            self.unread.push_back(self.single.read(self.device, &logits, self.setup));
        }
        Ok(())
    }

    /// Copies ranges of tokens from one sequence to another.
    pub fn copy(&mut self, copies: &[([usize; 2], Range<usize>)]) {
        self.cache.copy(self.device, copies);
    }

    /// The outputs of the earliest step that has not been read.
    pub async fn read(&mut self) -> Result<Vec<Output>, Error> {
        self.launch().await?;
        self.unread.pop_front().expect("a step is queued before each read").await
    }

    fn make_room(&mut self, length: usize) -> Result<(), Error> {
        let CacheShape { shared, capacity, .. } = self.cache.shape();
        if length > capacity {
            (self.single.recording, self.several) = (Recording::default(), None);
            self.seat.into_iter().for_each(Seat::note_new_buffers);
            self.cache.grow(self.device, self.setup.capacity(shared, length + (capacity - shared) / 2))?;
        }
        self.cache.reach(length);
        Ok(())
    }
}

impl Step {
    fn new(device: &Device, decoder: &Decoder, seen: &[u32], setup: Setup, cursors: &[Cursor]) -> Self {
        let marks = || {
            let mut marks = vec![0.0; decoder.vocabulary()];
            seen.iter().for_each(|&token| marks[token as usize] = 1.0);
            device.floats(marks, [1, decoder.vocabulary()])
        };
        let sampler = setup.choice.map(|(sampling, penalty)| Sampler {
            settings: Sampling::upload(device, &vec![sampling; cursors.len()]),
            repeats: (penalty != 1.0).then(|| (penalty, marks())),
        });
        let rows = (decoder.row_width() > 0).then(|| device.empty([cursors.len(), decoder.row_width()]));
        Self { cursors: Cursor::upload(device, cursors), rows, sampler, recording: Recording::default() }
    }

    fn run(&mut self, device: &Device, decoder: &Decoder, cache: &mut Cache) -> Result<Tensor<2>, Error> {
        let Self { cursors, rows, sampler, recording } = self;
        Ok(recording.run(device, |device| {
            let logits = decoder.step(device, cursors, rows.as_ref(), cache);
            if let Some(sampler) = sampler {
                sampler.choose(device, &logits, cursors);
            }
            logits
        })?)
    }

    /// Has the device choose from logits that another step has made, if it is to choose.
    fn choose(&mut self, device: &Device, logits: &Tensor<2>) {
        if let Some(sampler) = &mut self.sampler {
            sampler.choose(device, logits, &mut self.cursors);
        }
    }

    fn read(
        &self,
        device: &Device,
        logits: &Tensor<2>,
        setup: Setup,
    ) -> BoxFuture<'static, Result<Vec<Output>, Error>> {
        let [rows, vocabulary] = logits.dims();
        let cursors = self.sampler.as_ref().map(|_| Cursor::read(device, &self.cursors));
        let logits = setup.reads_logits.then(|| device.read(logits));
        Box::pin(async move {
            let cursors = if let Some(cursors) = cursors { cursors.await? } else { Vec::new() };
            let logits = if let Some(logits) = logits { logits.await? } else { Vec::new() };
            let broken = |logit: &f32| logit.is_nan() || *logit == f32::INFINITY;
            if cursors.iter().any(|cursor| cursor.token == NO_TOKEN) || logits.iter().any(broken) {
                return Err(Error::NotANumber);
            }
            let output = |row: usize| Output {
                chosen: cursors.get(row).map(|cursor| cursor.token),
                logits: logits.chunks(vocabulary).nth(row).unwrap_or_default().to_vec(),
            };
            Ok((0..rows).map(output).collect())
        })
    }
}

impl Sampler {
    fn choose(&mut self, device: &Device, logits: &Tensor<2>, cursors: &mut Tensor<2, Int>) {
        let lowered =
            self.repeats.as_mut().map(|(penalty, seen)| penalize_repeats(device, logits, *penalty, cursors, seen));
        choose_tokens(device, lowered.as_ref().unwrap_or(logits), &self.settings, cursors);
    }
}
