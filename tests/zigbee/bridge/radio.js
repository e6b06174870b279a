// Stands where zigbee-herdsman expects the driver of a USB stick, and carries frames to the simulated devices.

const { EventEmitter } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { Device } = require("./device.js");

const COORDINATOR = "0x00124b0000000001";
const FLIGHT_MS = 10;

class Radio extends EventEmitter {
  hasZdoMessageOverhead = false;
  manufacturerID = 0;
  devices = new Map(); // by network address

  start = async () => "resumed";
  stop = async () => this.removeAllListeners();
  getCoordinatorIEEE = async () => COORDINATOR;
  getCoordinatorVersion = async () => ({ type: "simulated", meta: {} });
  getNetworkParameters = async () => ({ panID: 6754, extendedPanID: "0xdddddddddddddddd", channel: 11 });
  supportsBackup = async () => false;
  permitJoin = async () => {};
  sendZclFrameToAll = async () => {};

  async sendZdo() {
    throw new Error("the simulated devices are paired and bound already");
  }

  /** As a real driver does, this waits for an answer only if the frame asks for one. */
  async sendZclFrameToEndpoint(_ieee, address, endpoint, frame, timeoutMs, disableResponse) {
    const device = this.devices.get(address);
    const hasResponse = frame.command.response !== undefined && !disableResponse;
    const delivery = sleep(FLIGHT_MS + device.delayMs).then(() => {
      if (device.loses(Device.meaning(frame), "commands")) return undefined;
      const answer = device.receive(endpoint, frame);
      return answer && this.carry(address, endpoint, answer, 0);
    });
    if (!hasResponse && frame.header.frameControl.disableDefaultResponse) return undefined;
    const answer = await delivery;
    if (answer) return answer;
    await sleep(timeoutMs);
    throw new Error(`Timeout after ${timeoutMs}ms`);
  }

  /** From a device to the bridge. The answer to a command overtakes the report of what the command changed. */
  async carry(address, endpoint, frame, afterMs = FLIGHT_MS) {
    if (this.devices.get(address).loses("reports")) return undefined;
    await sleep(FLIGHT_MS + afterMs);
    const payload = {
      clusterID: frame.cluster.ID,
      address,
      header: frame.header,
      data: frame.toBuffer(),
      endpoint,
      linkquality: 255, // a steady one tells the node least,
      groupID: 0,
      wasBroadcast: false,
      destinationEndpoint: 1,
    };
    this.emit("zclPayload", payload);
    return payload;
  }
}

module.exports = { COORDINATOR, Radio };
