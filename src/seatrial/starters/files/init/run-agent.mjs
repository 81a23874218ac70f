// seatrial runs this for each trial: the case's input is on stdin, and stdout is the reply.
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { resolve } from "node:path";

// What the agent prints goes to the trial's log, and stays out of its reply.
const send = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

const file = resolve(import.meta.dirname, << path | json >>);
const exported = await import(pathToFileURL(file));
const agent = exported[<< name | json >>] ?? exported.default[<< name | json >>];
const reply = await agent(await text(process.stdin));
if (reply == null) throw new Error("the agent returned nothing");
send(typeof reply === "string" ? reply : JSON.stringify(reply), () => process.exit());
