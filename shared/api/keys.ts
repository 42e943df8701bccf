/** Names that Karmada defines. */
export const SYSTEM_NAMESPACE = "karmada-system";
export const CLUSTER_NAMESPACE = "karmada-cluster";
export const EXECUTION_PREFIX = "karmada-es-";
export const DEFAULT_SCHEDULER = "default-scheduler";
export const MANAGED_LABEL = "karmada.io/managed";
export const APPLIED_PLACEMENT = "policy.karmada.io/applied-placement";
export const POLICY_ID_LABEL = "propagationpolicy.karmada.io/permanent-id";
export const CLUSTER_POLICY_ID_LABEL = "clusterpropagationpolicy.karmada.io/permanent-id";
export const BINDING_ID_LABEL = "resourcebinding.karmada.io/permanent-id";
export const CLUSTER_BINDING_ID_LABEL = "clusterresourcebinding.karmada.io/permanent-id";
export const BINDING_NAMESPACE = "resourcebinding.karmada.io/namespace";
export const BINDING_NAME = "resourcebinding.karmada.io/name";
export const CLUSTER_BINDING_NAME = "clusterresourcebinding.karmada.io/name";
export const DEPENDENCIES = "resourcebinding.karmada.io/dependencies";
export const WORK_ID_LABEL = "work.karmada.io/permanent-id";
export const WORK_NAMESPACE = "work.karmada.io/namespace";
export const WORK_NAME = "work.karmada.io/name";
export const CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution";
export const EXECUTION_FINALIZER = "karmada.io/execution-controller";

/** On a binding: the revision of the template content that it has accepted (see `template-revision.ts`). */
export const TEMPLATE_REVISION = "flotilla.dev/template-revision";

/** On a binding: the reason that its kind cannot be interpreted. Its replicas and Works are then not updated. */
export const UNINTERPRETED = "flotilla.dev/uninterpreted";

/** On a binding: a digest of the scripts, webhooks and scale subresource of its kind, if it has any. */
export const RULES_REVISION = "flotilla.dev/rules-revision";
/** On a custom kind's binding: a script or webhook decides its health, or did when its open migration started. */
export const CUSTOM_HEALTH = "flotilla.dev/custom-health";

/** On a Work whose dependencies a script or a webhook names: `"true"`. */
export const CUSTOM_DEPENDENCIES = "flotilla.dev/custom-dependencies";

/**
 * On a policy, copied to its bindings: `"true"` applies a custom kind's replica rule to the bindings that predate it, and
 * `"false"` applies it to none.
 */
export const DIVIDE_REPLICAS = "flotilla.dev/divide-replicas";

/** On a template: the hashed name of its binding, if another template's binding has the default name. */
export const HASHED_BINDING_NAME = "flotilla.dev/binding-name";

/** On a binding whose default Work name conflicts with another template's Work: `"true"`. */
export const HASHED_WORK_NAME = "flotilla.dev/hashed-work-name";

/** On a propagation or override policy: why one of its selectors can match nothing. */
export const SELECTOR_ERROR = "flotilla.dev/selector-error";

/** On a Work that was created again after a manual deletion: `"true"`. */
export const RESTORED = "flotilla.dev/restored";

/** On a policy, copied to its bindings: a duration such as `10m`. */
export const FAILBACK_AFTER = "flotilla.dev/failback-after";

/**
 * On a template, copied to its binding: `Retain` or `Delete`, which decides whether a migration may delete the member
 * object.
 */
export const RECLAIM_POLICY = "flotilla.dev/reclaim-policy";

/**
 * On the binding of an internal object that no policy selects by name: the object's description. Its member objects are
 * retained.
 */
export const INTERNAL_OBJECT = "flotilla.dev/internal-object";

/** On a Cluster being deleted: `"true"` deletes its workloads. Otherwise they are orphaned and keep running. */
export const PURGE_ON_UNJOIN = "flotilla.dev/purge";

/** The server derives the same name from the `User-Agent` of a create, update or patch. */
export const FIELD_MANAGER = "flotilla";
