# Written by `unwire submit`.
specificationVersion: jobtemplate-2023-09
extensions:
- TASK_CHUNKING
name: Unwire sh020
parameterDefinitions:
- name: Jobs
  type: PATH
  objectType: DIRECTORY
  dataFlow: NONE
  default: jobs
- name: Unwire
  type: STRING
  default: unwire
steps:
- name: Render
  parameterSpace:
    taskParameterDefinitions:
    - name: Frames
      type: CHUNK[INT]
      range: 1001-1003
      chunks:
        defaultTaskCount: 3
        rangeConstraint: CONTIGUOUS
  script:
    actions:
      onRun:
        command: '{{Param.Unwire}}'
        args:
        - task
        - render
        - '{{Param.Jobs}}/sh020_ad77f15736d7'
        - --frames={{Task.Param.Frames}}
        - --farm=openjd
        - --rules={{Session.PathMappingRulesFile}}
        cancelation:
          mode: NOTIFY_THEN_TERMINATE
          notifyPeriodInSeconds: 20
