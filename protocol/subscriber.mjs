#!/usr/bin/env node
// Prints each session's state as it changes. It needs nothing but Node.js.
//
//     node subscriber.mjs "$(ccmux server status --json | jq -r .socket)"

import { connect } from "node:net";
import { createInterface } from "node:readline";

const socket = connect(process.argv[2]);
socket.on("error", (error) => {
  console.error(error.message);
  process.exit(1);
});
socket.write('{"type":"hello","protocol":1}\n{"type":"subscribe"}\n');

const show = (name, { state, description }) => console.log(`${name}\t${state}\t${description}`);

for await (const line of createInterface({ input: socket })) {
  const message = JSON.parse(line);
  if (message.type === "snapshot") {
    for (const session of message.sessions) show(session.name, session);
  } else if (message.type === "state_changed") {
    show(message.session, message);
  } else if (message.type === "failure") {
    console.error(message.message);
    process.exit(1);
  }
}
