#!/bin/sh
failed=0
for case in 2023=no 2024=yes 1900=no 2000=yes; do
    year=${case%=*} expected=${case#*=}
    answer=$(sh leap.sh "$year")
    if [ "$answer" != "$expected" ]; then
        echo "FAIL: $year should give $expected, but gave $answer"
        failed=1
    fi
done
[ $failed = 0 ] && echo "All 4 checks pass"
