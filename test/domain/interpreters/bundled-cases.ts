/** For each bundled kind, objects and what its rules must make of them. */

interface KindCases {
  /** A spec, its replica count, and its dependencies as `Kind/name`. */
  specs?: [spec: object, replicas: number | undefined, dependencies: string[]][];
  /** A status at generation 2, and the expected summary: see `summarizeHealth`. A spec may follow. */
  statuses: [status: object | undefined, expected: string, spec?: object][];
}

export const buildConditions = (statuses: Record<string, string>, fields = {}) => ({
  conditions: Object.entries(statuses).map(([type, status]) => ({ type, status, ...fields })),
});

/** A pod template that depends on the Secret `name`. */
const buildPod = (name: string) => ({ spec: { containers: [{ name: "main", envFrom: [{ secretRef: { name } }] }] } });
const template = buildPod("login");
const LOGIN = ["Secret/login"];
const NOT_OBSERVED = "Unhealthy: its controller has not observed generation 2";
const NO_READY = "Unhealthy: the condition Ready is not reported";

const three = { replicas: 3 };
const rolledOut = { observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3 };

const replicaSpecs: KindCases["specs"] = [
  [{ replicas: 5, template }, 5, LOGIN],
  [{ replicas: 0 }, 0, []],
  [{ template }, 1, LOGIN],
];

const kruiseStatuses: KindCases["statuses"] = [
  [rolledOut, "Healthy", three],
  [undefined, "Unhealthy: 0 of 3 replicas are available", three],
  [{ ...rolledOut, observedGeneration: 1 }, NOT_OBSERVED, three],
  [{ ...rolledOut, readyReplicas: 2, availableReplicas: 2 }, "Unhealthy: 2 of 3 replicas are available", three],
  [{ ...rolledOut, updatedReplicas: 1 }, "Unhealthy: 1 of 3 replicas are updated", three],
  [{ ...rolledOut, replicas: 4 }, "Unhealthy: 1 of 4 pods are outdated", three],
  [{ observedGeneration: 2 }, "Healthy, not serving", { replicas: 0 }],
];

const fluxStatuses: KindCases["statuses"] = [
  [buildConditions({ Ready: "True" }, { reason: "UpgradeSucceeded" }), "Healthy"],
  [buildConditions({ Reconciling: "True", Ready: "True" }), "Healthy"],
  [{ observedGeneration: -1 }, NO_READY],
  [{ ...buildConditions({ Ready: "True" }), observedGeneration: 1 }, NOT_OBSERVED],
  [buildConditions({ Ready: "True" }, { observedGeneration: 1 }), NOT_OBSERVED],
  [
    buildConditions({ Ready: "False" }, { reason: "InstallFailed", message: "chart not found" }),
    "Unhealthy: Ready is False: InstallFailed: chart not found",
  ],
  [undefined, "Unknown: it is suspended, and the condition Ready is not reported", { suspend: true }],
];

const buildSecretRef = (name: string) => ({ secretRef: { name } });

const fluxSource: KindCases = {
  specs: [
    [{ ...buildSecretRef("login"), verify: buildSecretRef("keys") }, undefined, ["Secret/keys", "Secret/login"]],
    [{ certSecretRef: { name: "ca" }, serviceAccountName: "pull" }, undefined, ["Secret/ca", "ServiceAccount/pull"]],
    [{ ...buildSecretRef(""), serviceAccountName: "default" }, undefined, []],
  ],
  statuses: fluxStatuses,
};

const kyvernoPolicy: KindCases = {
  statuses: [
    [{ ready: true }, "Healthy"],
    [{ ready: false, ...buildConditions({ Ready: "True" }) }, "Unhealthy: ready is false"],
    [buildConditions({ Ready: "True" }, { reason: "Any" }), "Healthy"],
    [buildConditions({ Ready: "True" }, { observedGeneration: 1 }), NOT_OBSERVED],
    [undefined, NO_READY],
  ],
};

const buildTrainingCases = (rolesField: string): KindCases => ({
  specs: [
    [
      { [rolesField]: { Master: { template }, Worker: { replicas: 4, template: buildPod("data") } } },
      undefined,
      ["Secret/data", "Secret/login"],
    ],
  ],
  statuses: [
    [undefined, "Unhealthy: status.conditions is not reported"],
    [buildConditions({ Created: "True" }), "Healthy, not serving"],
    [buildConditions({ Running: "True", Failed: "False" }), "Healthy"],
    [buildConditions({ Running: "False", Succeeded: "True" }), "Healthy"],
    [buildConditions({ Running: "False", Failed: "True" }), "Unhealthy: Failed is True"],
  ],
});

const rayCluster = {
  headGroupSpec: { template },
  workerGroupSpecs: [{ groupName: "gpu", replicas: 2, template: buildPod("data") }, { groupName: "idle" }],
};
const RAY_SECRETS = ["Secret/data", "Secret/login"];
const rayReady = { HeadPodReady: "True", RayClusterProvisioned: "True" };
const buildSlotConfiguration = (count: unknown) => ({ flinkConfiguration: { "taskmanager.numberOfTaskSlots": count } });

/** Keyed by `apiVersion kind`. */
export const BUNDLED_CASES: Record<string, KindCases> = {
  "argoproj.io/v1alpha1 Rollout": {
    specs: replicaSpecs,
    statuses: [
      [{ ...rolledOut, observedGeneration: "2", phase: "Healthy" }, "Healthy"],
      [{ ...rolledOut, observedGeneration: "1", phase: "Healthy" }, NOT_OBSERVED],
      [{ observedGeneration: "2", phase: "Degraded", message: "aborted" }, "Unhealthy: phase is Degraded: aborted"],
      [{ observedGeneration: "2", phase: "Paused" }, "Unknown: phase is Paused"],
      [{ observedGeneration: "2", phase: "Healthy" }, "Healthy, not serving"],
    ],
  },
  "argoproj.io/v1alpha1 Workflow": {
    specs: [
      [{ parallelism: 4, volumes: [{ secret: { secretName: "login" } }] }, 4, LOGIN],
      [{ parallelism: 0, executor: { serviceAccountName: "run" } }, 1, ["ServiceAccount/run"]],
    ],
    statuses: [
      [undefined, "Unhealthy: phase is not reported"],
      [{ phase: "Pending" }, "Healthy, not serving"],
      [{ phase: "Running" }, "Healthy"],
      [{ phase: "Succeeded" }, "Healthy"],
      [{ phase: "Failed", message: "child failed" }, "Unhealthy: phase is Failed: child failed"],
      [{ phase: "Error" }, "Unhealthy: phase is Error"],
    ],
  },
  "flink.apache.org/v1beta1 FlinkDeployment": {
    specs: [
      [{}, 2, []],
      [
        {
          jobManager: { replicas: 2 },
          taskManager: { replicas: 5 },
          job: { parallelism: 99 },
          ...buildSlotConfiguration("1"),
        },
        7,
        [],
      ],
      [{ job: { parallelism: 7 }, ...buildSlotConfiguration("3") }, 4, []],
      [{ job: { parallelism: 7 }, ...buildSlotConfiguration("0") }, 2, []],
    ],
    statuses: [
      [{ jobStatus: { state: "RUNNING" } }, "Healthy"],
      [{ jobStatus: { state: "FINISHED" } }, "Healthy"],
      [{ jobStatus: { state: "FAILED" } }, "Unhealthy: jobStatus.state is FAILED"],
      [{ jobStatus: { state: "CREATED" }, error: "no image" }, "Unhealthy: jobStatus.state is CREATED: no image"],
      [{ jobStatus: {}, jobManagerDeploymentStatus: "READY", lifecycleState: "STABLE" }, "Healthy"],
      [{ jobManagerDeploymentStatus: "READY", lifecycleState: "UPGRADING" }, "Unhealthy: lifecycleState is UPGRADING"],
      [undefined, "Unhealthy: jobManagerDeploymentStatus is not reported"],
    ],
  },
  "source.toolkit.fluxcd.io/v1 GitRepository": fluxSource,
  "source.toolkit.fluxcd.io/v1 OCIRepository": fluxSource,
  "source.toolkit.fluxcd.io/v1beta2 Bucket": fluxSource,
  "source.toolkit.fluxcd.io/v1 HelmChart": fluxSource,
  "source.toolkit.fluxcd.io/v1 HelmRepository": {
    ...fluxSource,
    statuses: [
      ...fluxStatuses,
      [{}, "Healthy", { type: "oci" }],
      [buildConditions({ Ready: "False" }), "Unhealthy: Ready is False", { type: "oci" }],
    ],
  },
  "kustomize.toolkit.fluxcd.io/v1 Kustomization": {
    specs: [
      [
        { decryption: buildSecretRef("sops"), kubeConfig: buildSecretRef("remote"), sourceRef: { name: "git" } },
        undefined,
        ["Secret/remote", "Secret/sops"],
      ],
    ],
    statuses: fluxStatuses,
  },
  "helm.toolkit.fluxcd.io/v2 HelmRelease": {
    specs: [
      [
        {
          valuesFrom: ["ConfigMap", "Secret", "Pod"].map((kind) => ({ kind, name: "values" })),
          chart: { spec: { verify: buildSecretRef("keys") } },
          serviceAccountName: "helm",
        },
        undefined,
        ["ConfigMap/values", "Secret/keys", "Secret/values", "ServiceAccount/helm"],
      ],
    ],
    statuses: fluxStatuses,
  },
  "apps.kruise.io/v1alpha1 CloneSet": {
    specs: replicaSpecs,
    statuses: [
      ...kruiseStatuses,
      [
        { ...rolledOut, updatedReplicas: 1, expectedUpdatedReplicas: 1 },
        "Healthy",
        { ...three, updateStrategy: { partition: "60%" } },
      ],
    ],
  },
  "apps.kruise.io/v1beta1 StatefulSet": {
    specs: [
      ...replicaSpecs,
      [
        {
          volumeClaimTemplates: [{ metadata: { name: "own" } }],
          template: {
            spec: { volumes: ["own", "shared"].map((claimName) => ({ persistentVolumeClaim: { claimName } })) },
          },
        },
        1,
        ["PersistentVolumeClaim/shared"],
      ],
    ],
    statuses: [
      ...kruiseStatuses,
      [
        { ...rolledOut, updatedReplicas: 1 },
        "Healthy",
        { ...three, updateStrategy: { rollingUpdate: { partition: 2 } } },
      ],
      [{ ...rolledOut, updatedReplicas: 0 }, "Healthy", { ...three, updateStrategy: { type: "OnDelete" } }],
    ],
  },
  "apps.kruise.io/v1alpha1 UnitedDeployment": {
    specs: [[{ replicas: 4, template: { deploymentTemplate: { spec: { template } } } }, 4, LOGIN]],
    statuses: [
      ...kruiseStatuses,
      [{ observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 3 }, "Healthy", three],
      [
        { ...rolledOut, updatedReplicas: 1 },
        "Healthy",
        { ...three, updateStrategy: { manualUpdate: { partitions: { east: 1, west: 1 } } } },
      ],
    ],
  },
  "apps.kruise.io/v1alpha1 DaemonSet": {
    specs: [[{ template }, undefined, LOGIN]],
    statuses: [
      [{ observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 }, "Healthy"],
      [{ observedGeneration: 2, desiredNumberScheduled: 2 }, "Unhealthy: 0 of 2 pods are available"],
    ],
  },
  "apps.kruise.io/v1alpha1 BroadcastJob": {
    specs: [
      [{ parallelism: 3, template }, 3, LOGIN],
      [{ parallelism: "50%" }, 1, []],
    ],
    statuses: [
      [{ desired: 2, active: 1 }, "Healthy"],
      [{ desired: 2, succeeded: 2 }, "Healthy"],
      [{ desired: 2 }, "Unhealthy: 0 of 2 pods have started"],
      [{ desired: 2, active: 1, failed: 1 }, "Unhealthy: 1 of 2 pods have failed"],
    ],
  },
  "apps.kruise.io/v1alpha1 AdvancedCronJob": {
    specs: ["jobTemplate", "broadcastJobTemplate"].map((field) => [
      { template: { [field]: { spec: { template } } } },
      undefined,
      LOGIN,
    ]),
    statuses: [[undefined, "Healthy"]],
  },
  "apps.kruise.io/v1alpha1 SidecarSet": {
    specs: [[template.spec, undefined, LOGIN]],
    statuses: [
      [undefined, "Unhealthy: its status is not reported"],
      [{ matchedPods: 0, updatedPods: 0 }, "Healthy"],
      [{ matchedPods: 4, updatedPods: 1 }, "Unhealthy: 1 of 4 matched pods are updated"],
      [{ observedGeneration: 1, matchedPods: 4, updatedPods: 4 }, NOT_OBSERVED],
    ],
  },
  "kubeflow.org/v1 PyTorchJob": buildTrainingCases("pytorchReplicaSpecs"),
  "kubeflow.org/v1 TFJob": buildTrainingCases("tfReplicaSpecs"),
  "kubeflow.org/v2beta1 MPIJob": buildTrainingCases("mpiReplicaSpecs"),
  "kubeflow.org/v1 Notebook": {
    specs: [[{ template }, 1, LOGIN]],
    statuses: [
      [{ containerState: { running: {} } }, "Healthy"],
      [{ containerState: { terminated: { exitCode: 0, reason: "Completed" } } }, "Healthy"],
      [{ containerState: {} }, "Unhealthy: containerState is not reported"],
      [
        { containerState: { waiting: { reason: "ContainerCreating" } } },
        "Unhealthy: containerState.waiting.reason is ContainerCreating",
      ],
      [{ containerState: { terminated: { exitCode: 3 } } }, "Unhealthy: containerState.terminated.exitCode is 3"],
      [
        { containerState: { terminated: { exitCode: 0, reason: "OOMKilled" } } },
        "Unhealthy: containerState.terminated.reason is OOMKilled",
      ],
    ],
  },
  "kyverno.io/v1 Policy": kyvernoPolicy,
  "kyverno.io/v2beta1 ClusterPolicy": kyvernoPolicy,
  "ray.io/v1 RayCluster": {
    specs: [[rayCluster, undefined, RAY_SECRETS]],
    statuses: [
      [buildConditions(rayReady), "Healthy"],
      [buildConditions({ HeadPodReady: "True" }), "Unhealthy: the condition RayClusterProvisioned is not reported"],
      [buildConditions({ ...rayReady, HeadPodReady: "False" }), "Unhealthy: HeadPodReady is False"],
      [buildConditions({ ...rayReady, ReplicaFailure: "True" }), "Unhealthy: ReplicaFailure is True"],
    ],
  },
  "ray.io/v1 RayJob": {
    specs: [
      [
        { rayClusterSpec: rayCluster, submitterPodTemplate: buildPod("submit") },
        undefined,
        [...RAY_SECRETS, "Secret/submit"],
      ],
    ],
    statuses: [
      [{ jobDeploymentStatus: "Running" }, "Healthy"],
      [{ jobDeploymentStatus: "Complete", jobStatus: "SUCCEEDED" }, "Healthy"],
      [{ jobDeploymentStatus: "Complete", jobStatus: "STOPPED" }, "Unhealthy: jobStatus is STOPPED"],
      [{ jobDeploymentStatus: "Initializing" }, "Unhealthy: jobDeploymentStatus is Initializing"],
    ],
  },
  "ray.io/v1 RayService": {
    specs: [
      [{ rayClusterConfig: rayCluster }, 3, RAY_SECRETS],
      [{}, 1, []],
    ],
    statuses: [
      [buildConditions({ Ready: "True" }), "Healthy"],
      [undefined, NO_READY],
    ],
  },
  "sparkoperator.k8s.io/v1beta2 SparkApplication": {
    specs: [[{ executor: { instances: 4 } }, undefined, []]],
    statuses: [
      [{ applicationState: { state: "" } }, "Unhealthy: applicationState.state is not reported"],
      [{ applicationState: { state: "SUBMITTED" } }, "Healthy, not serving"],
      [{ applicationState: { state: "RUNNING" } }, "Healthy"],
      [{ applicationState: { state: "FAILING" } }, "Healthy, not serving"],
      [
        { applicationState: { state: "SUBMISSION_FAILED", errorMessage: "no jar" } },
        "Unhealthy: applicationState.state is SUBMISSION_FAILED: no jar",
      ],
      [{ applicationState: { state: "FAILED" } }, "Unhealthy: applicationState.state is FAILED"],
    ],
  },
  "batch.volcano.sh/v1alpha1 Job": {
    specs: [[{ tasks: [{ template }, { template: buildPod("data") }] }, undefined, ["Secret/data", "Secret/login"]]],
    statuses: [
      [{ state: {} }, "Unhealthy: state.phase is not reported"],
      [{ state: { phase: "Pending" } }, "Healthy, not serving"],
      [{ state: { phase: "Aborted" } }, "Healthy, not serving"],
      [{ state: { phase: "Completed" } }, "Healthy"],
      [{ state: { phase: "Failed" } }, "Unhealthy: state.phase is Failed"],
    ],
  },
};
