//! A layer's kernels on made-up input, so that the driver can compile them while the later layers load.

use ocellus_shaders::{CacheRows, Cursor, Device, KeysAndValues, attention, decode_attention};

use super::{Block, BlockSettings, Extras};

/// Enough to take the kernels of a prompt or a tile.
const MANY_TOKENS: usize = 8;

impl Block {
    /// Launches its kernels for many tokens and, if it `decodes`, for one.
    pub fn rehearse(&self, device: &Device, settings: &BlockSettings, decodes: bool) {
        let (heads, own_width) = (settings.heads, settings.sandwich.map_or(0, |sandwich| sandwich.input_width));
        let cache = device.empty([MANY_TOKENS, 2 * heads.key_width()]);
        for tokens in [MANY_TOKENS].into_iter().chain(decodes.then_some(1)) {
            let (x, own) = (device.empty([tokens, settings.width]), device.empty([1, own_width.max(1)]));
            let extras = Extras { adapter: None, own_input: (own_width > 0).then(|| (&own).into()) };
            let queries = self.project(device, &x, extras);
            let attended = if tokens == 1 {
                let cursors = Cursor::upload(device, &[Cursor::default()]);
                decode_attention(device, &queries, &cache, heads, &cursors, CacheRows::plain(MANY_TOKENS))
            } else {
                let source = KeysAndValues { tensor: &cache, rows: 0..tokens, causal_window: None };
                attention(device, &queries, source, heads)
            };
            self.finish(device, &x, &attended, extras);
        }
    }
}
