#!/bin/sh
echo "$1 as $(id -un)" >>/alloc/tmp/$1
case $1 in
work) until [ -e /alloc/tmp/stock ]; do sleep 0.1; done; echo "work is done" >>/alloc/tmp/work ;;
tidy) cat /alloc/tmp/work /alloc/tmp/stock /alloc/tmp/tidy ;;
esac
