// Compiled code, collections, monitors, the faults that the JVM handles itself, and child
// processes, on the protocol of hazard.h.

import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

public class VirtualMachine {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static int lengthOf(String text) {
        try {
            return text.length();
        } catch (NullPointerException expected) {
            return 0;
        }
    }

    static String oneRound() throws Exception {
        TreeMap<Integer, String> names = new TreeMap<>();
        IntStream.range(0, 50000).parallel().forEach(id -> {
            String name = id % 9999 == 0 ? null : "x".repeat(id % 200);
            synchronized (names) {
                names.put(id, name);
            }
        });
        int total = names.values().stream().mapToInt(VirtualMachine::lengthOf).sum();
        try {
            total += descend(0);
        } catch (StackOverflowError expected) {
            System.gc();
        }
        return total + " " + new ProcessBuilder("sh", "-c", "exit 3").start().waitFor();
    }

    public static void main(String[] arguments) throws Exception {
        for (String library : arguments) {
            System.load(library);
        }
        System.out.println("ready");
        System.in.read();
        CompletableFuture<Void> ended = new CompletableFuture<>();
        new Thread(() -> {
            new java.util.Scanner(System.in).hasNext();
            ended.complete(null);
        }).start();
        String first = oneRound();
        while (!ended.isDone()) {
            if (!oneRound().equals(first)) {
                System.exit(1);
            }
        }
        System.out.println(first);
        System.out.println("done");
    }
}
