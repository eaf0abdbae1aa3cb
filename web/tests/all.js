/** Every browser test, in one process so that they share a browser and never compete for the device. */

import "./controls.js";
import "./conversations.js";
import "./families.js";
import "./page.js";
import "./runtime.js";
import { requireAMatch } from "./harness.js";

requireAMatch();
