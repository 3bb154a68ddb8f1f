// The monitor's page: `poll.js` fills `store.js`, and `views/` draws it.

import { startPolling } from "./poll.js";
import { events } from "./store.js";
import { render } from "./vendor/preact.js";
import { app, title } from "./views/app.js";

function draw() {
  render(app(), document.body);
  document.title = title();
}

events.addEventListener("change", draw);
draw();
startPolling();
