/** The public API of `flotilla/events`, for automation that consumes the events. Its only dependency is zod. */

export {
  type BusEvent,
  CHANGE_DETAIL_TYPE,
  type ChangeMessage as Change,
  changeSchema,
  RELAY_SOURCE,
} from "../api/messages/change.ts";
export { buildCloudEvent, type CloudEvent, type ParsedCloudEvent, parseCloudEvent } from "./cloud-event.ts";
export {
  buildOutcomeJsonSchema,
  type CloudEventType,
  getVersionedName,
  isBadState,
  isOutcome,
  OUTCOME_SOURCE,
  OUTCOME_VERSION,
  type OutcomeDetail,
  type OutcomeEvent,
  type OutcomeType,
  outcomeSchemas,
} from "./contract.ts";
