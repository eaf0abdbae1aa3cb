/** The demo page. It uses Ocellus only through the npm package. */

import { checkSupport } from "ocellus";
import { setUpActivity } from "./activity.js";
import { setUpCamera } from "./camera.js";
import { ask, setUpChat } from "./chat.js";
import { setUpComposer } from "./composer.js";
import { setUpDeviceDialog } from "./device-dialog.js";
import { setUpDialogs } from "./dialogs.js";
import { setUpMicrophone } from "./microphone.js";
import { setUpModelDialog } from "./model-dialog.js";
import { keepPage } from "./offline.js";
import { setUpRegion } from "./region.js";
import { support } from "./session.js";
import { setUpSettings } from "./settings.js";
import { setUpStatus } from "./status.js";
import { refreshStored } from "./stored.js";
import { setUpTray } from "./tray.js";
import { setUpWelcome } from "./welcome.js";

setUpDialogs();
setUpActivity();
setUpStatus();
setUpModelDialog();
setUpSettings();
setUpDeviceDialog();
setUpTray();
setUpCamera();
setUpMicrophone();
setUpRegion();
setUpComposer(ask);
setUpWelcome(ask);
setUpChat();
keepPage();

void refreshStored();
support.value = await checkSupport();
