/** Every browser test, in one process so that they share a browser and never compete for the device. */

import "./audio.js";
import "./controls.js";
import "./conversations.js";
import "./encoder-decoders.js";
import "./families.js";
import "./multimodal.js";
import "./network.js";
import "./page.js";
import "./runtime.js";
import "./store.js";
import "./visits.js";
import { requireAMatch } from "./harness.js";

requireAMatch();
