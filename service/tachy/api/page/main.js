// Starts the page. Each of these modules looks after its own part of it; they draw in this order.

import "./problems.js";
import "./key-field.js";
import "./options.js";
import "./list.js";
import "./heading.js";
import "./exports.js";
import "./dictation.js";
import "./activity.js";
import "./speakers.js";
import "./words.js";
import "./player.js";
import "./word-choice.js";
import "./file-choice.js";
import { checkConnection } from "./connection.js";
import { restore } from "./storage.js";

restore();
checkConnection();
