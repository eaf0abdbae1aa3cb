/** Every browser test, in one process so that they share a browser and never compete for the device. */

import "./api.js";
import "./audio.js";
import "./broken-checkpoints.js";
import "./controls.js";
import "./conversations.js";
import "./devices.js";
import "./encoder-decoders.js";
import "./examples.js";
import "./families.js";
import "./images.js";
import "./limits.js";
import "./media-files.js";
import "./multimodal.js";
import "./network.js";
import "./page.js";
import "./properties.js";
import "./runtime.js";
import "./store-hub.js";
import "./store.js";
import "./videos.js";
import "./visits.js";
import { declareSharedTests } from "./harness.js";

declareSharedTests();
