# The model's side of the demo. Each `expect` holds the script to what the real tools returned.
- id: llm-replay
  disabled: false
  config:
    script:
      - text: I'll run the check to see what fails.
        calls: [{ name: bash, arguments: { command: sh check.sh, description: Run the check } }]
      - expect: "FAIL: 2000 should give yes"
        text: The year 2000 is wrong. I'll look for the rule.
        calls: [{ name: grep, arguments: { pattern: "year % " } }]
      - expect: leap.sh
        calls: [{ name: read, arguments: { file_path: leap.sh } }]
      - expect: year % 100 != 0
        text: The rule leaves out every century, but each fourth century is a leap year.
        calls:
          - name: edit
            arguments:
              file_path: leap.sh
              old_string: year % 100 != 0
              new_string: (year % 100 != 0 || year % 400 == 0)
      - calls: [{ name: bash, arguments: { command: sh check.sh, description: Run the check again } }]
      - expect: All 4 checks pass
        text: Fixed. leap.sh did not count years divisible by 400 as leap years; all 4 checks pass now.
