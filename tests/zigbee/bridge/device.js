// One simulated device: its firmware, its physical state, and what can go wrong with it.
// It takes and gives frames of the Zigbee Cluster Library, and knows nothing of MQTT.

const { Zcl } = require("zigbee-herdsman");

const { BOOLEAN, UINT8, UINT16, INT16 } = Zcl.DataType;
const DATAPOINT = { boolean: 1, number: 2 };
const TUYA_COVER = { target: 2, position: 3 };
const COUNTS_SECONDS = ["SWV"]; // where the standard counts tenths. The converter makes up for that
const STEP = 20; // percent that a cover travels between two reports

/** For each value that `report` knows: its cluster, attribute, type and scale. */
const MEASURES = {
  battery: ["genPowerCfg", 0x21, UINT8, 2],
  temperature: ["msTemperatureMeasurement", 0, INT16, 100],
  humidity: ["msRelativeHumidity", 0, UINT16, 100],
  soil_moisture: ["msSoilMoisture", 0, UINT16, 100],
  power: ["haElectricalMeasurement", 0x50b, INT16, 1],
};

class Device {
  /** `transmit(endpoint, frame)` hands a frame to the radio. `tell(text)` says what happened physically. */
  constructor(definition, traits, transmit, tell) {
    this.definition = definition;
    this.traits = { timer: "works", reports: true, step_ms: 150, ...traits };
    this.transmit = transmit;
    this.tell = tell;
    this.channels = new Map(); // by endpoint or datapoint
    this.runs = [];
    this.position = 100; // as the frames count it, where some models mean closed by 100
    this.received = [];
    this.repeaters = [];
    this.sequence = 128;
    this.mend();
  }

  mend() {
    this.losses = {};
    this.lost = 0;
    this.delayMs = 0;
    this.isDead = this.isJammed = false;
    for (const repeater of this.repeaters.splice(0)) clearInterval(repeater);
  }

  /** Whether the next frame of one of these kinds is lost. */
  loses(...kinds) {
    const kind = kinds.find((each) => this.losses[each] > 0);
    if (kind) {
      this.losses[kind]--;
      this.lost++;
      this.tell(`a frame is lost (${kinds[0]})`);
    }
    return this.isDead || kind !== undefined;
  }

  /** "on", "off", "move", "read" or "other". */
  static meaning({ cluster, command, payload }) {
    const [datapoint] = payload.dpValues ?? [];
    if (command.name === "read") return "read";
    if (cluster.name === "genOnOff") return command.name === "off" ? "off" : "on";
    if (command.name === "moveToLevelWithOnOff") return payload.level ? "on" : "off";
    if (datapoint?.datatype === DATAPOINT.boolean) return datapoint.data[0] ? "on" : "off";
    return datapoint || command.name === "goToLiftPercentage" ? "move" : "other";
  }

  /** Acts on a frame, and returns the answer that the frame asks for, if any. */
  receive(endpoint, frame) {
    const { header, cluster, command, payload } = frame;
    this.received.push(command.name);
    const answer = (name, body) => this.frame("GLOBAL", cluster.name, name, body, header);
    if (command.name === "read") {
      return answer(
        "readRsp",
        payload.map(({ attrId }) => this.read(endpoint, cluster.name, attrId)),
      );
    }
    const statusCode = this.obey(endpoint, frame) ? Zcl.Status.SUCCESS : Zcl.Status.UNSUP_COMMAND;
    if (header.frameControl.disableDefaultResponse && statusCode === Zcl.Status.SUCCESS) return undefined;
    return answer("defaultRsp", { cmdId: command.ID, statusCode });
  }

  read(endpoint, cluster, attrId) {
    const isOpen = this.channel(`endpoint ${endpoint}`).run !== undefined;
    const [dataType, attrData] =
      {
        "genOnOff 0": [BOOLEAN, Number(isOpen)],
        "genLevelCtrl 0": [UINT8, isOpen ? 255 : 0],
        "closuresWindowCovering 8": [UINT8, this.position],
      }[`${cluster} ${attrId}`] ?? [];
    if (dataType === undefined) return { attrId, status: Zcl.Status.UNSUPPORTED_ATTRIBUTE };
    return { attrId, status: Zcl.Status.SUCCESS, dataType, attrData };
  }

  obey(endpoint, frame) {
    const { cluster, command, payload } = frame;
    const isOn = Device.meaning(frame) === "on";
    if (payload.dpValues) {
      for (const datapoint of payload.dpValues) this.obeyDatapoint(datapoint);
    } else if (command.name === "goToLiftPercentage") {
      this.travel(payload.percentageliftvalue, () => this.reportAttribute(endpoint, cluster.name, 8));
    } else if (command.name === "onWithTimedOff") {
      if (this.traits.timer === "refused") return false;
      const unitMs = COUNTS_SECONDS.includes(this.definition.model) ? 1000 : 100;
      this.switchEndpoint(endpoint, cluster.name, true, payload.ontime * unitMs);
    } else if (["on", "off", "moveToLevelWithOnOff"].includes(command.name)) {
      this.switchEndpoint(endpoint, cluster.name, isOn);
    } else {
      return false;
    }
    return true;
  }

  /** A standard device reports a change, and says nothing of a command that changes nothing. */
  switchEndpoint(endpoint, cluster, isOn, forMs) {
    const name = `endpoint ${endpoint}`;
    const channel = this.channel(name);
    clearTimeout(channel.timer);
    if (forMs && this.traits.timer === "works") {
      channel.timer = setTimeout(() => this.switchEndpoint(endpoint, cluster, false), forMs);
    }
    if (this.turn(name, isOn)) this.reportAttribute(endpoint, cluster, 0);
  }

  /** A Tuya device repeats each datapoint that it is sent. So a cover names its target before it has moved. */
  obeyDatapoint({ dp, datatype, data }) {
    if (datatype === DATAPOINT.boolean) {
      this.turn(`datapoint ${dp}`, Boolean(data[0]));
      this.reportDatapoint(dp, this.channel(`datapoint ${dp}`).run !== undefined, "dataResponse");
    } else if (datatype === DATAPOINT.number) {
      const value = Buffer.from(data).readInt32BE();
      this.reportDatapoint(dp, value, "dataResponse");
      if (dp === TUYA_COVER.target) {
        this.travel(value, () => this.reportDatapoint(TUYA_COVER.position, this.position));
      }
    }
  }

  channel(name) {
    if (!this.channels.has(name)) this.channels.set(name, {});
    return this.channels.get(name);
  }

  /** Returns whether anything moved. */
  turn(name, isOn) {
    const channel = this.channel(name);
    if (this.isJammed || this.isDead || isOn === (channel.run !== undefined)) return false;
    if (isOn) {
      channel.run = { channel: name, opened_ms: Date.now(), closed_ms: null };
      this.runs.push(channel.run);
      this.tell(`${name} opens`);
    } else {
      channel.run.closed_ms = Date.now();
      this.tell(`${name} closes after ${(channel.run.closed_ms - channel.run.opened_ms) / 1000} s`);
      channel.run = undefined;
    }
    return true;
  }

  travel(target, report) {
    this.target = target;
    this.motor ??= setInterval(() => {
      if (this.isJammed || this.isDead || this.position === this.target) {
        clearInterval(this.motor);
        this.motor = undefined;
        return;
      }
      this.position += Math.max(-STEP, Math.min(STEP, this.target - this.position));
      this.tell(`is at ${this.position}`);
      report();
    }, this.traits.step_ms);
  }

  /** Somebody uses the button on the device, which moves its first channel. */
  press(isOn) {
    const dp = this.datapointOf("state");
    if (dp === undefined) this.switchEndpoint(1, "genOnOff", isOn);
    else this.obeyDatapoint({ dp, datatype: DATAPOINT.boolean, data: [Number(isOn)] });
  }

  datapointOf(name) {
    return this.definition.meta?.tuyaDatapoints?.find((each) => each[1] === name)?.[0];
  }

  /** Reports a measurement. A Tuya datapoint takes the number as it goes over the air. */
  report(name, value) {
    const dp = this.datapointOf(name);
    if (dp !== undefined) return this.reportDatapoint(dp, value);
    if (name === "alarm") {
      const status = { zonestatus: value, extendedstatus: 0, zoneID: 0, delay: 0 };
      return this.send(1, this.frame("SPECIFIC", "ssIasZone", "statusChangeNotification", status));
    }
    if (!(name in MEASURES)) throw new Error(`it cannot report ${name}`);
    const [cluster, attrId, dataType, scale] = MEASURES[name];
    const record = { attrId, dataType, attrData: Math.round(value * scale) };
    return this.send(1, this.frame("GLOBAL", cluster, "report", [record]));
  }

  reportAttribute(endpoint, cluster, attrId) {
    this.send(endpoint, this.frame("GLOBAL", cluster, "report", [this.read(endpoint, cluster, attrId)]));
  }

  reportDatapoint(dp, value, command = "dataReport") {
    const data = Buffer.alloc(typeof value === "boolean" ? 1 : 4);
    data.writeIntBE(Number(value), 0, data.length);
    const body = { seq: this.sequence, dpValues: [{ dp, datatype: DATAPOINT[typeof value], data }] };
    this.send(1, this.frame("SPECIFIC", "manuSpecificTuya", command, body));
  }

  send(endpoint, frame) {
    if (this.traits.reports) this.transmit(endpoint, frame);
  }

  frame(type, cluster, command, body, asked) {
    const sequence = asked?.transactionSequenceNumber ?? (this.sequence = (this.sequence + 1) % 256);
    const { SERVER_TO_CLIENT } = Zcl.Direction;
    const id = Zcl.Clusters[cluster]?.ID ?? 0;
    return Zcl.Frame.create(
      Zcl.FrameType[type],
      SERVER_TO_CLIENT,
      true,
      undefined,
      sequence,
      command,
      id,
      body,
      {},
    );
  }

  /** The truth, which tests judge by. */
  get truth() {
    const open = this.runs.filter((run) => run.closed_ms === null).map((run) => run.channel);
    return { open, runs: this.runs, position: this.position, received: this.received, lost: this.lost };
  }
}

module.exports = { Device };
