/** The demo page, used as a person would. OCELLUS_SCREENSHOTS names a folder to keep pictures of it in. */

import "./demo/access.js";
import "./demo/chat.js";
import "./demo/device.js";
import "./demo/florence.js";
import "./demo/markdown.js";
import "./demo/media.js";
import "./demo/models.js";
import "./demo/real.js";
import "./demo/settings.js";
